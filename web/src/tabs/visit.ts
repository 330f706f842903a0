import type { Core, RoomCore } from "../../wasm/core.js";
import { parse } from "../json.js";
import { deferred } from "../listeners.js";
import type { Report, RoomListener } from "../session.js";
import { NOTHING_TAKEN, takenFrom } from "./hosted-room.js";
import type { Ask, Tell } from "./messages.js";

/** One opening of a room in a tab. It hands the host one batch of its work at a time. */
export class Visit {
  readonly opened = deferred<RoomCore>();
  readonly number: number;
  readonly #name: string;
  readonly #listener: RoomListener;
  readonly #send: (ask: Ask) => void;
  #cells: RoomCore | undefined;
  #isJoined = false;
  #isSending = false;

  constructor(name: string, number: number, listener: RoomListener, send: (ask: Ask) => void) {
    this.#name = name;
    this.number = number;
    this.#listener = listener;
    this.#send = send;
  }

  get isJoined(): boolean {
    return this.#isJoined;
  }

  get untaken(): number {
    return this.#listener.untaken();
  }

  /** Asks a host that does not know it for the cells. It sends no work until it knows what was taken. */
  join(): void {
    this.#isJoined = false;
    const unanswered = this.#listener.unanswered();
    const isOpening = this.#cells === undefined;
    this.#send({ type: "join", room: this.#name, visit: this.number, unanswered, isOpening });
  }

  joined(
    core: Core,
    { cells, taken, report }: Tell & { type: "joined" },
    changed: () => void,
  ): void {
    this.#isJoined = true;
    this.#isSending = false;
    if (this.#cells) this.follow(cells, taken, changed);
    else this.#cells = core.roomAsGuest(this.#name, cells);
    this.report(parse(report));
    this.opened.resolve(this.#cells);
    this.sendWork();
  }

  follow(news: Uint8Array | undefined, taken: string, changed: () => void): void {
    if (!this.#isJoined) return;
    this.#cells?.followHost(news, taken);
    for (const { local, ticket } of takenFrom(taken)) this.#listener.taken(local, ticket);
    if (taken !== NOTHING_TAKEN) this.#isSending = false;
    changed();
    this.sendWork();
  }

  report(report: Report): void {
    if (!this.#isJoined) return;
    for (const [ticket, epoch] of report.accepted) this.#cells?.acceptedAtHost(ticket, epoch);
    for (const { id, dependsOn } of report.drafted) {
      this.#cells?.returnedAtHost(id, dependsOn !== undefined);
    }
    this.#listener.report(report);
  }

  sendWork(): void {
    const works = this.#isJoined && !this.#isSending ? this.#cells?.batch() : undefined;
    if (works === undefined) return;
    this.#isSending = true;
    this.#send({ type: "works", room: this.#name, works });
  }
}
