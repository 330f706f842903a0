import { SynclineError } from "./errors.js";
import { abortable, type Deferred, deferred, signalOf, type WaitOptions } from "./listeners.js";
import type { Outcome } from "./records.js";
import type { Report } from "./session.js";

/** A save on its way. Dropping the handle does not stop it. */
export class Save {
  /** @internal Its ticket in this tab, unless the host has made it. */
  readonly local: number | undefined;
  /** @internal */
  ticket: number | undefined;
  /** What a call's mutator has returned in its first prediction, if that has succeeded. */
  declare readonly predicted?: unknown;
  readonly #ledger: Ledger;
  #outcome: Outcome | Error | undefined;
  #ended: Deferred<Outcome> | undefined;

  /** @internal */
  constructor(ledger: Ledger, local: number | undefined) {
    this.#ledger = ledger;
    this.local = local;
  }

  /** Its number in the room's queue, and the id of its draft if it comes back. It has one once it is stored. */
  get id(): number | undefined {
    return this.ticket;
  }

  /** Waits until it is on this disk. */
  async stored(options?: WaitOptions): Promise<void> {
    const signal = signalOf(options);
    return abortable(this.#ledger.stored(this), signal);
  }

  /** Waits until it is on the hub's disk or handed back, for as long as that takes. */
  async outcome(options?: WaitOptions): Promise<Outcome> {
    const signal = signalOf(options);
    if (!this.#ledger.hasHub) {
      throw new SynclineError("no_hub", "there is no hub; saves stay queued until there is one");
    }
    if (this.#outcome instanceof Error) throw this.#outcome;
    if (this.#outcome) return this.#outcome;
    this.#ended ??= deferred();
    return abortable(this.#ended.promise, signal);
  }

  /** @internal */
  end(outcome: Outcome | Error): void {
    this.#outcome = outcome;
    if (outcome instanceof Error) this.#ended?.reject(outcome);
    else this.#ended?.resolve(outcome);
  }

  /** @internal */
  belongsTo(ledger: Ledger): boolean {
    return this.#ledger === ledger;
  }
}

/** @internal Tells one room's saves what has become of them. */
export class Ledger {
  readonly hasHub: boolean;
  readonly #isGuest: boolean;
  readonly #untaken = new Map<number, Save>();
  /** By ticket. Saves with one idempotency key may share one. */
  readonly #unanswered = new Map<number, Save | Save[]>();
  #storedBefore = 0;
  #progress: Deferred<void> | undefined;
  /** Why no save can be stored now. */
  #failure: Error | undefined;
  #isDismissed = false;

  constructor(hasHub: boolean, isGuest: boolean) {
    this.hasHub = hasHub;
    this.#isGuest = isGuest;
  }

  get untaken(): number {
    return this.#untaken.size;
  }

  /** A save that this tab has made. */
  made(local: number): Save {
    if (!this.#isGuest) return this.follow(local, local);
    const save = this.#untaken.get(local) ?? new Save(this, local);
    this.#untaken.set(local, save);
    return save;
  }

  /** A save that the replica has. */
  follow(local: number | undefined, ticket: number): Save {
    return this.#track(new Save(this, local), ticket);
  }

  taken(local: number, ticket: number): void {
    const save = this.#untaken.get(local);
    this.#untaken.delete(local);
    if (save) this.#track(save, ticket);
    this.#wake();
  }

  #track(save: Save, ticket: number): Save {
    save.ticket = ticket;
    if (this.hasHub) {
      const twins = this.#unanswered.get(ticket);
      this.#unanswered.set(ticket, twins ? [twins, save].flat() : save);
    }
    return save;
  }

  unanswered(): number[] {
    return [...this.#unanswered.keys()];
  }

  report({ stored, drafted, accepted, results, unknown }: Report): void {
    this.#storedBefore = stored;
    for (const draft of drafted) this.#end(draft.id, { status: "returned", draft });
    const resultOf = new Map(results);
    for (const [ticket, epoch] of accepted) {
      const result = resultOf.get(ticket);
      this.#end(ticket, { status: "accepted", epoch, ...(result === undefined ? {} : { result }) });
    }
    for (const ticket of unknown) {
      const message = `save ${ticket} has ended while this tab was asleep`;
      this.#end(ticket, new SynclineError("outcome_unknown", message));
    }
    this.#wake();
  }

  #end(ticket: number, outcome: Outcome | Error): void {
    const saves = this.#unanswered.get(ticket);
    this.#unanswered.delete(ticket);
    if (Array.isArray(saves)) for (const save of saves) save.end(outcome);
    else saves?.end(outcome);
  }

  async stored(save: Pick<Save, "ticket">): Promise<void> {
    while (save.ticket === undefined || save.ticket >= this.#storedBefore) await this.#next();
  }

  /** Waits until the replica has every save that was made before now. */
  async allTaken(): Promise<void> {
    const last = [...this.#untaken.values()].at(-1);
    if (last) await this.stored(last);
  }

  #next(): Promise<void> {
    if (this.#failure) throw this.#failure;
    this.#progress ??= deferred();
    return this.#progress.promise;
  }

  #wake(): void {
    this.#progress?.resolve();
    this.#progress = undefined;
  }

  /** The store has failed, or with `undefined` works again. */
  setFailure(failure: Error | undefined): void {
    if (this.#isDismissed || failure?.message === this.#failure?.message) return;
    this.#failure = failure;
    this.#wake();
  }

  /** No more will be heard of any save. */
  dismiss(error: Error): void {
    this.setFailure(error);
    this.#isDismissed = true;
    for (const save of this.#untaken.values()) save.end(error);
    for (const ticket of this.unanswered()) this.#end(ticket, error);
  }
}
