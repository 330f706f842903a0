import { excerpt } from "./excerpt.js";
import { element, enable, make, Rows, say } from "./page.js";
import type { Json, Past } from "./past.js";
import { kindName, shown } from "./values.js";

const PAGE_CELLS = 100;

interface Cell {
  key: string;
  kind: string | undefined;
  value: Json;
}

function cellRow({ key, kind, value }: Cell): HTMLElement {
  return make("tr", "", [
    make("td", "key", key),
    make("td", "soft", kindName(kind)),
    make(
      "td",
      "",
      excerpt((allowance) => [shown(value, kind, allowance)]),
    ),
  ]);
}

/** One page of a room's cells, at any epoch. */
export class Cells {
  readonly #rows = new Rows("cells", cellRow);
  #drawn: [Cell, HTMLElement][] = [];
  #marked = new Set<string>();
  /** Where each page after the first starts, up to this one. */
  #starts: string[] = [];
  #next: string | null = null;

  constructor(
    readonly past: Past,
    reload: () => void,
  ) {
    const turn = (starts: string[]) => {
      [this.#starts, this.#next] = [starts, null];
      element("cell-list").scrollTop = 0;
      reload();
    };
    element("cells-back").onclick = () => turn(this.#starts.slice(0, -1));
    element("cells-on").onclick = () => this.#next !== null && turn([...this.#starts, this.#next]);
    say("cell-note", "Loading…");
  }

  rewind(): void {
    [this.#starts, this.#next] = [[], null];
  }

  clear(note: string): void {
    this.#drawn = this.#rows.show([]);
    say("cell-note", note);
    say("cell-count", "");
  }

  /** Points out the cells with these keys. */
  mark(keys: Set<string>): void {
    this.#marked = keys;
    for (const [{ key }, row] of this.#drawn) row.classList.toggle("changed", keys.has(key));
  }

  async load(at: number | undefined, prefix: string): Promise<void> {
    const starts = this.#starts;
    const query = { at, prefix, start: starts.at(-1), limit: PAGE_CELLS };
    let page = await this.past.get("history/cells", query);
    while (page.next !== null && Object.keys(page.cells).length === 0) {
      page = await this.past.get("history/cells", { ...query, at: page.epoch, start: page.next });
    }
    if (starts !== this.#starts) return;
    const kinds = new Map(Object.entries(page.kinds));
    const cells = Object.entries(page.cells)
      .map(([key, value]) => ({ key, kind: kinds.get(key), value }))
      .sort((one, other) => (one.key < other.key ? -1 : 1));
    this.#drawn = this.#rows.show(cells);
    this.#next = page.next;
    this.mark(this.#marked);
    const isPaged = starts.length > 0 || page.next !== null;
    const erased = page.erased.map((it) => `The past of ${JSON.stringify(it)} has been erased.`);
    const count = isPaged ? `page ${starts.length + 1}` : cells.length;
    say("cell-count", `${count} at epoch ${page.epoch}`);
    say("cell-note", erased.join(" ") || (cells.length === 0 ? "No cells." : ""));
    enable("cells-back", starts.length > 0);
    enable("cells-on", page.next !== null);
  }
}
