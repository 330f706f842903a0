import { ExporterCore, htmlOf } from "../../wasm/core.js";
import { keyAndPath, type TextAddress } from "../cells.js";
import { checkOptions, checkText, SynclineError } from "../errors.js";
import { type Json, stringify } from "../json.js";
import { signalOf, type WaitOptions } from "../listeners.js";
import { exported, importInto } from "./archives.js";
import { cellsFrom, passagesFrom } from "./findings.js";
import { type Call, find, firstPageOf, pageQueryOf } from "./inquiries.js";
import type { PageQuery, Passage, PastCells } from "./records.js";

/** A room as it was at one epoch. Each call asks the hub. Cells come as JSON, so bytes are an array of numbers. */
export class Past {
  readonly epoch: number;
  readonly #call: Call;
  readonly #room: string;

  /** @internal */
  constructor(call: Call, room: string, epoch: number) {
    this.#call = call;
    this.#room = room;
    this.epoch = epoch;
  }

  /** What a cell showed, or `undefined` if there was none. The type is the caller's word. */
  async get<T = Json>(key: string, options?: WaitOptions): Promise<T | undefined> {
    return (await this.page<T>({ key: checkText("key", key) }, options)).cells[0]?.[1];
  }

  /** A cell that was a rich text, as escaped HTML, or `undefined` if there was none. */
  async html(key: string, options?: WaitOptions): Promise<string | undefined> {
    const [cell] = (await this.page({ key: checkText("key", key) }, options)).cells;
    if (!cell) return undefined;
    const [, delta, kind] = cell;
    if (kind === "rich_text") return htmlOf(stringify(delta));
    throw new SynclineError("wrong_kind", `"${key}" was no rich text at epoch ${this.epoch}`);
  }

  /** The cells under a prefix, in order, but for those whose past has been erased. */
  async entries<T = Json>(prefix = "", options?: WaitOptions): Promise<[key: string, value: T][]> {
    const [query, all] = [firstPageOf(checkText("prefix", prefix)), [] as [string, T][]];
    do {
      const { cells, next } = await this.page<T>(query, options);
      for (const [key, value] of cells) all.push([key, value]);
      query.start = next;
    } while (query.start !== undefined);
    return all;
  }

  /** One page of them, with their kinds. */
  async page<T = Json>(query: PageQuery = {}, options?: WaitOptions): Promise<PastCells<T>> {
    const cells = { at: { epoch: this.epoch }, page: pageQueryOf(query) };
    return cellsFrom<T>(await find(this.#call, { cells }, signalOf(options)));
  }

  /** Who wrote each range of a text or a rich text, from its start to its end. */
  async authors(text: TextAddress, options?: WaitOptions): Promise<Passage[]> {
    const [key, path] = keyAndPath(text);
    const authors = { key: checkText("key", key), path, at: { epoch: this.epoch } };
    return passagesFrom(await find(this.#call, { authors }, signalOf(options)));
  }

  /** Makes a new room of the cells, with their blobs. Its saves are this client's, and pass the hub's rules. */
  async copyTo(room: string, options: WaitOptions & { prefix?: string } = {}): Promise<void> {
    checkOptions(options, ["prefix", "signal"]);
    const { prefix = "", signal } = options;
    const exporter = ExporterCore.ofCells(this.#room, this.epoch, checkText("prefix", prefix));
    const archive = exported(this.#call, exporter, signal);
    await importInto(this.#call, checkText("room", room), archive, signal);
  }
}
