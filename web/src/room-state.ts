import { abortable, Listeners } from "./listeners.js";
import type { Draft } from "./records.js";
import { Ledger } from "./save.js";
import type { Report, RoomListener, Session } from "./session.js";

/** What the replica has last reported of an open room, so that the app can read it without waiting. */
export class RoomState implements RoomListener {
  readonly ledger: Ledger;
  readonly onDrafts = new Listeners<readonly Draft[]>();
  drafts: readonly Draft[] = [];
  isReady = false;
  epoch = 0;
  /** Told after each report, and after each save that is made here, which the next one covers. */
  readonly onReport = new Listeners<void>();
  readonly #life = new AbortController();

  constructor({ hasHub, isGuest }: Session) {
    this.ledger = new Ledger(hasHub, isGuest);
  }

  /** Aborts, with the reason, once the room is released or the client is closed. */
  get signal(): AbortSignal {
    return this.#life.signal;
  }

  taken(local: number, ticket: number): void {
    this.ledger.taken(local, ticket);
  }

  unanswered(): number[] {
    return this.ledger.unanswered();
  }

  untaken(): number {
    return this.ledger.untaken;
  }

  report(report: Report): void {
    const { isWhole, drafted, discarded } = report;
    this.isReady = report.isReady;
    this.epoch = report.epoch;
    this.ledger.report(report);
    if (drafted.length + discarded.length > 0 || (isWhole && this.drafts.length > 0)) {
      const kept = isWhole ? [] : this.drafts;
      const drafts = new Map([...kept, ...drafted].map((draft) => [draft.id, draft]));
      for (const id of discarded) drafts.delete(id);
      this.drafts = [...drafts.values()].sort((one, other) => one.id - other.id);
      this.onDrafts.tell(this.drafts);
    }
    this.onReport.tell();
  }

  /** Waits for a report after which something is so. */
  async until(isSo: () => boolean, signal?: AbortSignal): Promise<void> {
    while (!isSo()) {
      let stop = () => {};
      const reported = new Promise<void>((resolve) => {
        stop = this.onReport.add(resolve);
      });
      await abortable(abortable(reported, this.signal), signal).finally(stop);
    }
  }

  /** It takes no more edits or calls. */
  end(error: Error): void {
    this.#life.abort(error);
  }

  dismiss(error: Error): void {
    this.end(error);
    this.ledger.dismiss(error);
  }
}
