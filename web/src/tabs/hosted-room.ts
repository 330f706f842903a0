import type { RoomCore } from "../../wasm/core.js";
import { stringify } from "../json.js";
import type { Amendment } from "../session.js";
import type { Ask, Failure, Tell } from "./messages.js";
import type { Notes } from "./notes.js";

export const NOTHING_TAKEN = "[]";

/** What the host has made of a batch of works, as the core writes it. */
export function takenFrom(json: string): { local: number; ticket: number }[] {
  return JSON.parse(json);
}

/** A message that waits until the saves before `after` are on disk. */
interface Held {
  after: number;
  send(): void;
  /** Says that it will not come, if a tab cannot wait for the disk to recover. */
  refuse?(failure: Failure): void;
}

/** One room at the host. A guest hears of a save only once it is on disk, and then in order. */
export class HostedRoom {
  /** The tabs that have asked for it, each with its visit, and those that have its cells. */
  readonly visits = new Map<string, number>();
  readonly #guests = new Set<string>();
  /** How many of each tab's saves have been taken, without its having heard so. */
  readonly taking = new Map<string, number>();
  readonly #name: string;
  readonly #core: RoomCore;
  readonly #notes: Notes;
  readonly #tell: (tab: string, message: Tell) => void;
  #held: Held[] = [];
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

  join(tab: string, { room, visit, unanswered, isOpening }: Ask & { type: "join" }): void {
    this.leave(tab);
    this.visits.set(tab, visit);
    this.cut();
    const cells = this.#core.snapshot();
    const send = () => {
      if (this.visits.get(tab) !== visit) return;
      const taken = this.#notes.get(tab, visit) ?? NOTHING_TAKEN;
      const tickets = [...unanswered, ...takenFrom(taken).map(({ ticket }) => ticket)];
      const report = this.#core.report(Float64Array.from(tickets));
      this.#guests.add(tab);
      this.#tell(tab, { type: "joined", room, visit, cells, taken, report });
    };
    const refuse = (failure: Failure) =>
      this.#tell(tab, { type: "unjoined", room, visit, failure });
    this.#hold(send, isOpening ? refuse : undefined);
  }

  leave(tab: string): void {
    for (const tabs of [this.visits, this.#guests, this.taking]) tabs.delete(tab);
  }

  take(tab: string, works: string): void {
    const visit = this.visits.get(tab);
    if (visit === undefined) return;
    const taken = this.#core.takeWorks(works);
    this.#note(tab, visit, taken);
    this.taking.set(tab, takenFrom(taken).length);
    this.cut({ tab, taken });
  }

  /** Answers with its ticket once it is stored, unless an earlier host has got that far. */
  amend(tab: string, id: number, amendment: Amendment): void {
    const earlier = this.#notes.get(tab, id);
    const ticket = earlier ?? String(this.#core.amend(amendment.method, stringify(amendment.id)));
    if (earlier === undefined) this.#note(tab, id, ticket);
    this.cut();
    this.#hold(() => {
      this.#tell(tab, { type: "answer", id, answer: ticket });
      if (earlier === undefined) return;
      this.#tell(tab, {
        type: "report",
        report: this.#core.report(Float64Array.of(Number(ticket))),
      });
    });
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
      if (author) this.taking.delete(author.tab);
    });
  }

  /** The saves before this ticket are on disk. */
  stored(nextTicket: number): void {
    this.#stored = nextTicket;
    while (this.#held[0] && this.#held[0].after <= nextTicket) this.#held.shift()?.send();
  }

  /** The disk is failing. */
  refuse(failure: Failure): void {
    for (const held of this.#held) held.refuse?.(failure);
    this.#held = this.#held.filter((held) => !held.refuse);
  }

  #note(tab: string, id: number, note: string): void {
    this.#notes.set(tab, id, { room: this.#name, after: this.#core.nextTicket(), note });
  }

  #hold(send: Held["send"], refuse?: Held["refuse"]): void {
    this.#held.push({ after: this.#core.nextTicket(), send, refuse });
    this.stored(this.#stored);
  }
}
