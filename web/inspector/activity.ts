import { entryRow } from "./entries.js";
import { element, enable, Rows, say } from "./page.js";
import type { Entry, Past, Query } from "./past.js";

const PAGE_ENTRIES = 40;

/** A page has the first entries after an epoch, or else the last ones through an epoch, or the latest. */
type Place = { after?: number; through?: number };

/** One page of a room's activity, newest first. */
export class Activity {
  readonly #rows: Rows<Entry>;
  readonly #reload: () => void;
  #drawn: [Entry, HTMLElement][] = [];
  #place: Place = {};
  #isTurning = true;
  /** The epochs that the page leaves out: those through `older`, and those after `newer`. */
  #older: number | undefined;
  #newer: number | undefined;

  constructor(
    readonly past: Past,
    reload: () => void,
    choose: (epoch: number) => void,
  ) {
    this.#rows = new Rows("activity", (entry) => entryRow(entry, choose));
    this.#reload = reload;
    element("older").onclick = () => this.#older && this.#turn({ through: this.#older });
    element("newer").onclick = () =>
      this.#newer !== undefined && this.#turn({ after: this.#newer });
    say("activity-note", "Loading…");
  }

  get isAtEnd(): boolean {
    return this.#place.after === undefined && this.#place.through === undefined;
  }

  #turn(place: Place): void {
    [this.#place, this.#isTurning] = [place, true];
    element("activity-list").scrollTop = 0;
    this.#reload();
  }

  /** Turns to the page for an epoch, or to the latest. */
  turnTo(epoch: number | undefined): void {
    this.#turn({ through: epoch });
  }

  /** The same, unless it is there. */
  bringIn(epoch: number | undefined): void {
    const at = epoch ?? Infinity;
    const isOutside = at <= (this.#older ?? -1) || at > (this.#newer ?? Infinity);
    if (isOutside || this.#isTurning) this.turnTo(epoch);
  }

  clear(note: string): void {
    this.#drawn = this.#rows.show([]);
    say("activity-note", note);
  }

  /** Points out the entry that has led to an epoch, and gives it. */
  mark(epoch: number | undefined): Entry | undefined {
    const at = epoch ?? Infinity;
    const found = this.#drawn.find(([entry]) => entry.first_epoch <= at && at <= entry.epoch);
    if (found && !found[1].ariaCurrent) found[1].scrollIntoView({ block: "nearest" });
    for (const [entry, row] of this.#drawn) {
      row.ariaCurrent = entry === found?.[0] ? "true" : null;
      row.classList.toggle("later", entry.first_epoch > at);
    }
    return found?.[0];
  }

  async load(filter: Query): Promise<void> {
    const place = this.#place;
    const isForward = place.after !== undefined;
    const query = { ...filter, ...place, oldest_first: isForward, limit: PAGE_ENTRIES };
    let page = await this.past.get("history", query);
    while (page.next !== null && page.entries.length === 0 && place === this.#place) {
      page = await this.past.get("history", { ...query, start: page.next });
    }
    if (place !== this.#place) return;
    const [entries, hasMore] = [page.entries, page.next !== null];
    if (isForward && !hasMore) return this.turnTo(undefined);
    if (isForward) entries.reverse();
    const first = Math.min(...entries.map((entry) => entry.first_epoch));
    this.#older = isForward ? place.after : hasMore ? first - 1 : undefined;
    this.#newer = isForward ? Math.max(...entries.map((entry) => entry.epoch)) : place.through;
    [this.#drawn, this.#isTurning] = [this.#rows.show(entries), false];
    say("activity-note", entries.length === 0 ? "No activity is kept." : "");
    enable("older", !!this.#older);
    enable("newer", !this.isAtEnd);
  }
}
