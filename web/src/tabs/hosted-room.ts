import type { RoomCore } from "../../wasm/core.js";
import type { Tell } from "./messages.js";

export const NOTHING_TAKEN = "[]";

/** What the host has made of a batch of works, as the core writes it. */
export function takenFrom(json: string): { local: number; ticket: number }[] {
  return JSON.parse(json);
}

/** The notes that the tabs' store keeps, and those that the next commit is to set. */
export interface Notes {
  stored: Map<string, string>;
  /** Each is written by the commit that has the saves before `after`. */
  due: Map<string, { room: string; after: number; taken: string }>;
}

/** The note of a tab's last batch in a room. With it, a new host takes no work twice. */
export function noteKey(tab: string, visit: number): string {
  return `${tab} ${visit}`;
}

/** One room at the host. A guest hears of a save only once it is on disk, and then in order. */
export class HostedRoom {
  /** The tabs that have asked for it, each with its visit, and those that have its cells. */
  readonly visits = new Map<string, number>();
  readonly #guests = new Set<string>();
  readonly #name: string;
  readonly #core: RoomCore;
  readonly #notes: Notes;
  readonly #tell: (tab: string, message: Tell) => void;
  readonly #held: { after: number; send(): void }[] = [];
  #stored: number;

  constructor(
    name: string,
    core: RoomCore,
    notes: Notes,
    tell: (tab: string, message: Tell) => void,
  ) {
    this.#name = name;
    this.#core = core;
    this.#notes = notes;
    this.#tell = tell;
    this.#stored = JSON.parse(core.report(new Float64Array())).stored;
  }

  join(tab: string, visit: number, unanswered: number[]): void {
    this.leave(tab);
    this.visits.set(tab, visit);
    this.cut();
    const cells = this.#core.snapshot();
    this.#hold(() => {
      if (this.visits.get(tab) !== visit) return;
      const taken = this.#notes.stored.get(noteKey(tab, visit)) ?? NOTHING_TAKEN;
      const tickets = [...unanswered, ...takenFrom(taken).map(({ ticket }) => ticket)];
      const report = this.#core.report(Float64Array.from(tickets));
      this.#guests.add(tab);
      this.#tell(tab, { type: "joined", room: this.#name, visit, cells, taken, report });
    });
  }

  leave(tab: string): void {
    this.visits.delete(tab);
    this.#guests.delete(tab);
  }

  take(tab: string, works: string): void {
    const visit = this.visits.get(tab);
    if (visit === undefined) return;
    const taken = this.#core.takeWorks(works);
    const after = this.#core.nextTicket();
    this.#notes.due.set(noteKey(tab, visit), { room: this.#name, after, taken });
    this.cut({ tab, taken });
  }

  /** Takes the news so far. They include the works of `author`. */
  cut(author?: { tab: string; taken: string }): void {
    const news = this.#core.takeNews();
    if (!news && !author) return;
    this.#hold(() => {
      for (const tab of this.#guests) {
        const taken = tab === author?.tab ? author.taken : NOTHING_TAKEN;
        this.#tell(tab, { type: "news", room: this.#name, news, taken });
      }
    });
  }

  /** The saves before this ticket are on disk. */
  stored(nextTicket: number): void {
    this.#stored = nextTicket;
    while (this.#held[0] && this.#held[0].after <= nextTicket) this.#held.shift()?.send();
  }

  #hold(send: () => void): void {
    this.#held.push({ after: this.#core.nextTicket(), send });
    this.stored(this.#stored);
  }
}
