import { ExporterCore } from "../../wasm/core.js";
import { checkOptions, checkText, invalid } from "../errors.js";
import { abortable, signalOf, type WaitOptions } from "../listeners.js";
import type { Ledger } from "../save.js";
import { exported, importInto } from "./archives.js";
import { activityFrom, differencesFrom, type FoundOverview, overviewFrom } from "./findings.js";
import {
  activityQueryOf,
  type Call,
  find,
  firstPageOf,
  keysOf,
  pageQueryOf,
  pointOf,
} from "./inquiries.js";
import { Past } from "./past.js";
import type {
  ActivityEntry,
  ActivityPage,
  ActivityQuery,
  ArchiveContent,
  Difference,
  Differences,
  Keys,
  Overview,
  PageQuery,
  Point,
} from "./records.js";

/** A point that may be left out, for the present. */
function pointOrNow(point: Point | undefined): object | string {
  return point === undefined ? "now" : pointOf(point);
}

/**
 * What the hub keeps of a room's past, as far as this client may read it. While the hub is out of
 * reach, each call fails at once with `offline`, but for pages of activity that have been fetched.
 * A call that changes anything comes after the saves made so far, and the room shows its result on return.
 */
export class RoomHistory {
  readonly #call: Call;
  readonly #room: string;
  readonly #ledger: Ledger;

  /** @internal */
  constructor(call: Call, room: string, ledger: Ledger) {
    this.#call = call;
    this.#room = room;
    this.#ledger = ledger;
  }

  /** The earliest and the latest epoch, and the named versions. */
  async overview(options?: WaitOptions): Promise<Overview> {
    return overviewFrom(await find(this.#call, { overview: "now" }, signalOf(options)));
  }

  /** A page of who has changed what. */
  async activity(query: ActivityQuery = {}, options?: WaitOptions): Promise<ActivityPage> {
    const inquiry = { activity: activityQueryOf(query) };
    return activityFrom(await find(this.#call, inquiry, signalOf(options)), query);
  }

  /** The entries of that page and of all that follow it, each of which is fetched when its turn comes. */
  async *entries(query: ActivityQuery = {}, options?: WaitOptions): AsyncGenerator<ActivityEntry> {
    let next: ActivityQuery | undefined = query;
    do {
      const page: ActivityPage = await this.activity(next, options);
      yield* page.entries;
      next = page.next;
    } while (next);
  }

  /** The room at a point, or as the hub has it now. If that is `not_kept`, the error names the earliest epoch. */
  async at(point?: Point, options?: WaitOptions): Promise<Past> {
    const inquiry = { overview: pointOrNow(point) };
    const { epoch } = await find<FoundOverview>(this.#call, inquiry, signalOf(options));
    return new Past(this.#call, this.#room, epoch);
  }

  /** How some cells differ between two points, or between one and the present. */
  async differences(
    keys: Keys,
    from: Point,
    to?: Point,
    options?: WaitOptions,
  ): Promise<Difference[]> {
    const query = firstPageOf(keys);
    let page = await this.differencesPage(query, from, to, options);
    const pages = [page.changes];
    while (page.next !== undefined) {
      page = await this.differencesPage(
        { ...query, start: page.next },
        page.from,
        page.to,
        options,
      );
      pages.push(page.changes);
    }
    return pages.flat();
  }

  /** One page of that. */
  async differencesPage(
    query: PageQuery,
    from: Point,
    to?: Point,
    options?: WaitOptions,
  ): Promise<Differences> {
    const differences = { from: pointOf(from), to: pointOrNow(to), page: pageQueryOf(query) };
    return differencesFrom(await find(this.#call, { differences }, signalOf(options)));
  }

  /**
   * Names a point or the present, whose state then outlives the time for which history is kept, and
   * gives its epoch. A name starts with no digit. It takes the right to write all of the room.
   */
  async name(name: string, at?: Point, options?: WaitOptions): Promise<number> {
    const fields = { name: checkText("name", name), at: pointOrNow(at) };
    return this.#change("name", fields, signalOf(options));
  }

  async removeName(name: string, options?: WaitOptions): Promise<void> {
    await this.#change("name", { name: checkText("name", name), at: null }, signalOf(options));
  }

  /**
   * Brings cells back to a past state as one new save, which the hub's rules may refuse, and gives the
   * epoch at which they are so. Deleted cells come back, and newer ones go. Edits made offline still merge.
   */
  async revert(
    keys: Keys,
    to: Point,
    options: WaitOptions & { message?: string } = {},
  ): Promise<number> {
    checkOptions(options, ["message", "signal"]);
    const { message, signal } = options;
    if (message !== undefined) checkText("message", message);
    return this.#change("revert", { keys: keysOf(keys), to: pointOf(to), message }, signal);
  }

  /** Erases for good all that the cells under a prefix have held, but for what they hold now. Only an owner may. */
  async erase(prefix: string, options?: WaitOptions): Promise<void> {
    await this.#change("erase", { prefix: checkText("prefix", prefix) }, signalOf(options));
  }

  /**
   * Deletes the room and its past for good. Only an owner may. Every replica drops its cells, and gets
   * its queued saves back as drafts. The next save begins a new room of the same name.
   */
  async deleteRoom(options?: WaitOptions): Promise<void> {
    await this.#change("delete", {}, signalOf(options));
  }

  /** The room as the hub has it, with its blobs, as lines of JSON. With `history`, its earliest state and every save since. */
  export(options: WaitOptions & { history?: boolean } = {}): ReadableStream<Uint8Array> {
    checkOptions(options, ["history", "signal"]);
    const { history = false, signal } = options;
    if (typeof history !== "boolean") throw invalid("history must be true or false");
    return exported(this.#call, ExporterCore.ofRoom(this.#room, history), signal);
  }

  /**
   * Makes this room, which must not exist, of such an archive. One with history takes an operator. After
   * an error the room has what came before that, and has to be deleted before another try.
   */
  async import(archive: ArchiveContent, options?: WaitOptions): Promise<void> {
    const signal = signalOf(options);
    // The steps of an import would wait for a hub that is out of reach.
    await this.overview(options);
    await importInto(this.#call, this.#room, archive, signal);
    await this.#call("sync", {}, signal);
  }

  /** With its id it happens once, even if it is asked again of another tab. */
  async #change(what: string, fields: object, signal: AbortSignal | undefined): Promise<number> {
    const inquiry = { [what]: { request_id: crypto.randomUUID(), ...fields } };
    await abortable(this.#ledger.allTaken(), signal);
    const { done } = await this.#call<{ done: { revision: number } }>(
      "inquire",
      { inquiry },
      signal,
    );
    await this.#call("sync", {}, signal);
    return done.revision;
  }
}
