import { deleteStore, openSession } from "#platform";
import { Admissions } from "./admissions.js";
import type { CellValue } from "./cells.js";
import {
  checkOptions,
  checkText,
  type ErrorCode,
  invalid,
  messageOf,
  SynclineError,
} from "./errors.js";
import { Leases } from "./leases.js";
import {
  abortable,
  deferred,
  Listeners,
  type Stop,
  tell,
  until,
  type WaitOptions,
} from "./listeners.js";
import { type ClientOptions, settingsOf } from "./options.js";
import { Predictor } from "./predictions.js";
import { type Joins, LiveQuery, type Query, type Reach } from "./query.js";
import type { Draft, HubInfo, RoomChange, Status, Transfer } from "./records.js";
import { prefixesOf, Room } from "./room.js";
import { RoomState } from "./room-state.js";
import type { ReplicaStatus, Session } from "./session.js";
import { Watches } from "./watches.js";

/** One step of `adoptRooms`. */
export type Adopted =
  | { type: "ready"; room: Room }
  | { type: "released"; name: string }
  | { type: "failed"; name: string; error: SynclineError }
  /** Rooms are waiting their turn, or are left out, because of a limit. */
  | { type: "throttled" | "full" };

type AdoptedItem =
  | { type: "ready" | "released"; name: string }
  | { type: "failed"; name: string; error: { code: ErrorCode; message: string } }
  | { type: "throttled" | "full" };

/** An open replica. It works offline, and syncs whenever its hub can be reached. */
export class Client {
  #session!: Session;
  readonly #predictor: Predictor;
  readonly #watches = new Watches(() => this.#session.core);
  readonly #rooms = new Map<string, { state: RoomState; room: Promise<Room> }>();
  readonly #releases = new Map<string, Promise<void>>();
  readonly #onStatus = new Listeners<Status>();
  readonly #onReturned = new Listeners<[string, Draft]>();
  readonly #life = new AbortController();
  readonly #onTransfers = new Listeners<Transfer[]>();
  #stopTransfers: Stop | undefined;
  #failure: Error | undefined;
  #status: Status | undefined;
  #closing: Promise<void> | undefined;

  private constructor(predictor: Predictor) {
    this.#predictor = predictor;
  }

  /** Opens the store, without waiting for the hub. */
  static async open(options: ClientOptions): Promise<Client> {
    const settings = settingsOf(options);
    const client = new Client(new Predictor(settings.mutators));
    client.#session = await openSession(settings, {
      changed: () => client.#watches.deliver(),
      statusChanged: () => client.#takeStatus(),
      drafted: (room, drafts) => {
        const returned = drafts.filter(({ reason }) => reason.refusal !== "kept");
        for (const draft of returned) client.#onReturned.tell([room, draft]);
      },
      ending: (error) => client.#end(error),
      failed: (error) => client.#fail(error),
    });
    await client.#predictor.identify(client.#session);
    return client;
  }

  /** Deletes a store, with its unsent saves and its drafts. Close its clients first. */
  static async deleteStore(store: string): Promise<void> {
    if (checkText("store", store) === "") throw invalid("store must not be empty");
    await deleteStore(store);
  }

  /** Claims to names, for work that one service does at a time. */
  get leases(): Leases {
    return new Leases(this.#session);
  }

  /** Requests for access, invitations, and their decisions. */
  get admissions(): Admissions {
    return new Admissions(this.#session);
  }

  /**
   * Opens a room from this disk, without waiting for the hub. From now on it syncs. `only` is what
   * `room.select` takes, and holds from the start, so that no other cells are fetched.
   */
  async room(name: string, options: { only?: readonly string[] } = {}): Promise<Room> {
    checkText("name", name);
    checkOptions(options, ["only"]);
    this.#life.signal.throwIfAborted();
    if (options.only !== undefined) {
      await this.#session.call({ method: "select", room: name, keys: prefixesOf(options.only) });
      const room = await this.room(name);
      await room.select(options.only);
      return room;
    }
    const open = this.#rooms.get(name);
    if (open) return open.room;
    const state = new RoomState(this.#session);
    const room = (async () => {
      await this.#releases.get(name)?.catch(() => {});
      this.#life.signal.throwIfAborted();
      const core = await abortable(this.#session.open(name, state), this.#life.signal);
      this.#watches.deliver();
      return new Room(name, core, state, this.#session, this.#watches, this.#predictor, (reach) =>
        this.#openNamed(reach),
      );
    })();
    this.#rooms.set(name, { state, room });
    room.catch(() => this.#rooms.get(name)?.room === room && this.#rooms.delete(name));
    return room;
  }

  /** Stops syncing a room, and waits until its work is on this disk and it has left memory. */
  async release(name: string): Promise<void> {
    const open = this.#rooms.get(name);
    if (!open) return this.#releases.get(name);
    const closed = new SynclineError("closed", `the room "${name}" has been released`);
    this.#rooms.delete(name);
    open.state.end(closed);
    const released = (async () => {
      await open.room;
      await open.state.ledger.allTaken().finally(() => this.#session.release(name));
    })().finally(() => {
      open.state.dismiss(closed);
      if (!this.#life.signal.aborted) this.#watches.deliver();
      if (this.#releases.get(name) === released) this.#releases.delete(name);
    });
    this.#releases.set(name, released);
    return released;
  }

  /** The rooms on this disk, sorted. */
  heldRooms(): Promise<string[]> {
    return this.#session.call({ method: "heldRooms" });
  }

  /** The hub's rooms under a prefix that this client may read, sorted. */
  rooms(prefix = "", { signal }: WaitOptions = {}): Promise<string[]> {
    return this.#session.call({ method: "rooms", prefix }, signal);
  }

  /** Tells of those rooms, and then of each change to the list. */
  watchRooms(prefix: string, listener: (change: RoomChange) => void, options?: WaitOptions): Stop {
    const request = { method: "watchRooms", prefix: checkText("prefix", prefix) };
    const [listed, unconfirmed] = [new Set<string>(), new Set<string>()];
    let isListed = false;
    const take = (change: RoomChange): void => {
      if (change.type === "listed") {
        for (const name of unconfirmed) take({ type: "removed", name });
        if (!isListed) tell(listener, change);
        isListed = true;
        return;
      }
      unconfirmed.delete(change.name);
      if (listed.has(change.name) === (change.type === "added")) return;
      listed[change.type === "added" ? "add" : "delete"](change.name);
      tell(listener, change);
    };
    const restarted = () => {
      for (const name of listed) unconfirmed.add(name);
    };
    return until(options?.signal, this.#session.subscribe(request, take, restarted));
  }

  /** Opens each of those rooms, now and as they appear, and releases those that go. */
  adoptRooms(prefix: string, listener: (adopted: Adopted) => void, options?: WaitOptions): Stop {
    return this.#adopt({ prefix: checkText("prefix", prefix) }, listener, options);
  }

  /**
   * Follows a query over the rooms that match a pattern, such as `team/*`. It has the rows of those
   * that are open at once. It opens the others that are on this disk, and adopts the hub's.
   */
  query<T = CellValue, J = Joins>(
    rooms: string,
    query: Query,
    options?: WaitOptions,
  ): LiveQuery<T, J> {
    return new LiveQuery(this.#watches, [rooms, query], this.#life.signal, options, (reach) => {
      const { reads, report, signal } = reach;
      this.#openNamed(reach);
      this.heldRooms().then(
        (held) => signal.aborted || this.#open(held.filter(reads), reach),
        (error) => report("", messageOf(error)),
      );
      const note = (it: Adopted) => {
        if (it.type === "full")
          report("", "rooms were left out, since more matched than adoptedRooms");
        else if (it.type === "failed") report(it.name, `room ${it.name}: ${it.error.message}`);
        else if (it.type === "released") report(it.name, undefined);
        else if (it.type === "ready") {
          it.room.holdFor(reach);
          report(it.room.name, undefined);
        }
      };
      this.#adopt({ pattern: rooms }, note, { signal });
    });
  }

  #open(names: string[], reach: Reach): void {
    for (const name of names)
      this.room(name).then(
        (room) => room.holdFor(reach),
        (error) => reach.report(name, `room ${name}: ${messageOf(error)}`),
      );
  }

  /** No list of the hub's says that one of these is forbidden. */
  #openNamed(reach: Reach): void {
    const { named, report, signal } = reach;
    const open = async (name: string) => {
      const room = await this.room(name);
      room.holdFor(reach);
      room.onReady(() => report(name, undefined), { signal });
      await room.ready({ signal }).catch((error) => {
        if (error.code === "room_unavailable") throw error;
      });
    };
    for (const name of named)
      open(name).catch((error) => report(name, `room ${name}: ${messageOf(error)}`));
  }

  #adopt(
    which: { prefix: string } | { pattern: string },
    listener: (adopted: Adopted) => void,
    options?: WaitOptions,
  ): Stop {
    const [told, ready] = [new Listeners<Adopted>(), new Set<string>()];
    const stopTelling = told.add(listener);
    const take = async (item: AdoptedItem): Promise<Adopted | undefined> => {
      if (item.type === "failed") {
        return { ...item, error: new SynclineError(item.error.code, item.error.message) };
      }
      if (!("name" in item)) return item;
      if (item.type === "released") {
        ready.delete(item.name);
        return this.release(item.name).then(() => ({ type: "released", name: item.name }));
      }
      if (ready.has(item.name)) return undefined;
      ready.add(item.name);
      const room = await this.room(item.name);
      return room.ready().then(() => ({ type: "ready", room }));
    };
    let last = Promise.resolve();
    const request = { method: "adoptRooms", ...which };
    const stop = this.#session.subscribe<AdoptedItem>(request, (item) => {
      last = last
        .then(() => take(item))
        .catch(
          (error) => ({ type: "failed", name: "name" in item ? item.name : "", error }) as const,
        )
        .then((adopted) =>
          adopted && !this.#life.signal.aborted ? told.tell(adopted) : undefined,
        );
    });
    return until(options?.signal, () => {
      stopTelling();
      stop();
    });
  }

  /** Where the replica stands. It is the same object until that changes. */
  status(): Status {
    const { localFailure: _, ...replica } = this.#replicaStatus();
    const storage = this.#session.storage();
    const needsAttention = replica.needsAttention || storage.problem !== undefined;
    const status = { ...replica, needsAttention, storage };
    if (JSON.stringify(status) !== JSON.stringify(this.#status)) this.#status = status;
    return this.#status ?? status;
  }

  onStatus(listener: (status: Status) => void, options?: WaitOptions): Stop {
    let last = this.status();
    return this.#onStatus.add((status) => {
      if (status === last) return;
      last = status;
      listener(status);
    }, options);
  }

  /** Waits until the status is as wanted, and gives it. */
  async waitFor(isWanted: (status: Status) => boolean, options: WaitOptions = {}): Promise<Status> {
    while (!isWanted(this.status())) {
      const changed = deferred<unknown>();
      const stop = this.onStatus(changed.resolve);
      await abortable(abortable(changed.promise, this.#life.signal), options.signal).finally(stop);
    }
    return this.status();
  }

  /** Tells of the saves that the hub hands back from now on, in any room and from any opening. */
  onReturned(listener: (room: string, draft: Draft) => void, options?: WaitOptions): Stop {
    return this.#onReturned.add(([room, draft]) => listener(room, draft), options);
  }

  /** Tells of the blobs that are on their way, as they progress. */
  onTransfers(listener: (transfers: Transfer[]) => void, options?: WaitOptions): Stop {
    this.#stopTransfers ??= this.#session.subscribe({ method: "transfers" }, (all: Transfer[]) =>
      this.#onTransfers.tell(all),
    );
    return this.#onTransfers.add(listener, options);
  }

  /** Whom the replica belongs to, the time of the last sync, and the hub's limits. */
  async hubInfo(): Promise<HubInfo> {
    const info = await this.#session.call<object>({ method: "hubInfo" });
    return Object.fromEntries(Object.entries(info).filter(([, value]) => value !== null));
  }

  /** Resumes a paused sync: with this token, or else by asking the provider afresh. */
  reauthorize(token?: string): Promise<void> {
    return this.#session.call({ method: "reauthorize", token });
  }

  /** Gives the replica, with its queue and drafts, to another principal. */
  handOver(principal: string): Promise<void> {
    return this.#session.call({ method: "handOver", principal });
  }

  /** Dials at once if there is no link, and tests one that there is. A browser does so by itself. */
  reconnect(): Promise<void> {
    return this.#session.call({ method: "reconnect" });
  }

  /** Removes the blobs that nothing names and that have long been unused, as happens each hour. */
  collectBlobs(): Promise<number> {
    return this.#session.call({ method: "collectBlobs" });
  }

  /** Waits until all is on this disk, and lets go of it. Unanswered saves go with the next opening. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    const closed = new SynclineError("closed", "the client is closed");
    this.#end(closed);
    const states = [...this.#rooms.values()].map(({ state }) => state);
    try {
      await Promise.all([
        ...this.#releases.values(),
        ...states.map(({ ledger }) => ledger.allTaken()),
      ]);
    } finally {
      await this.#session.close().finally(() => {
        for (const state of states) state.dismiss(closed);
      });
    }
  }

  #replicaStatus(): ReplicaStatus {
    if (!this.#failure) return this.#session.status();
    const { pending = 0, drafts = 0, archives = 0 } = this.#status ?? {};
    return {
      ...{ state: pending > 0 ? "pending" : "syncing", pending, drafts, archives },
      ...{ connected: false, needsAttention: true, storageFailure: this.#failure.message },
    };
  }

  #takeStatus(): void {
    // A session may speak while it opens.
    if (!this.#session) return;
    this.#predictor.identify(this.#session);
    const failure = this.#replicaStatus().localFailure;
    const error = failure === undefined ? undefined : new SynclineError("storage", failure);
    for (const { state } of this.#rooms.values()) state.ledger.setFailure(error);
    this.#onStatus.tell(this.status());
  }

  #end(error: Error): void {
    this.#life.abort(error);
    for (const { state } of this.#rooms.values()) state.end(error);
  }

  #fail(error: Error): void {
    this.#failure = error;
    this.#closing ??= Promise.resolve();
    for (const { state } of this.#rooms.values()) state.dismiss(error);
    this.#takeStatus();
    this.#end(error);
  }
}
