import type { RoomCore } from "../wasm/core.js";
import { RoomBlobs } from "./blobs.js";
import {
  type CellKind,
  type CellValue,
  type Cursor,
  keyAndPath,
  type Span,
  type TextAddress,
} from "./cells.js";
import { checkIndex, checkOptions, checkText, invalid, SynclineError } from "./errors.js";
import { RoomHistory } from "./history/history.js";
import { type Json, stringify } from "./json.js";
import type { Lease } from "./leases.js";
import { abortable, type Stop, signalOf, until, type WaitOptions } from "./listeners.js";
import type { Predictor } from "./predictions.js";
import { RoomPresence } from "./presence.js";
import { type Joins, LiveQuery, type Query, type Reach } from "./query.js";
import type { Archive, Draft, Edit, LogPage, QueuedSaves } from "./records.js";
import type { RoomState } from "./room-state.js";
import type { Save } from "./save.js";
import type { Amendment, Session } from "./session.js";
import { type Transaction, transact } from "./transaction.js";
import { UndoManager, type UndoOptions } from "./undo.js";
import type { Watches, WatchListener, WatchOptions } from "./watches.js";

/** What a save is, besides its edits. */
export interface SaveOptions {
  /** A later save with this key, from any replica of the same principal, gets this one's outcome. */
  idempotencyKey?: string;
  /** The hub returns the save if it first gets to it after this many milliseconds. */
  expiresIn?: number;
  /** Earlier saves of the room. If one comes back, so does this. */
  after?: readonly Save[];
  /** The hub returns the save if, by then, this has been released or another has taken it. */
  lease?: Pick<Lease, "name" | "fence">;
  /** Words for the room's history, of up to about 1,000 bytes. */
  message?: string;
  /** For a call: the one that takes it back, which an undo manager makes if it has the mutator among its `mutators`. */
  undo?: readonly [mutator: string, args: unknown];
  /** A name, such as "Move to Done", that each undo and redo of the save gives back. */
  label?: string;
  /** Given to the watches with this save's updates, so that an editor can tell its own. */
  source?: unknown;
}

/** Makes a save's edits. It cannot be async. */
export type EditFunction = (tx: Transaction) => void;

/** An open room. It shows the confirmed cells with the queued saves on top. */
export class Room {
  readonly name: string;
  readonly presence: RoomPresence;
  readonly blobs: RoomBlobs;
  readonly history: RoomHistory;
  readonly #core: RoomCore;
  readonly #state: RoomState;
  readonly #session: Session;
  readonly #watches: Watches;
  readonly #predictor: Predictor;
  readonly #openNamed: (reach: Reach) => void;

  /** @internal */
  constructor(
    name: string,
    core: RoomCore,
    state: RoomState,
    session: Session,
    watches: Watches,
    predictor: Predictor,
    openNamed: (reach: Reach) => void,
  ) {
    this.#predictor = predictor;
    this.#openNamed = openNamed;
    this.name = name;
    this.#core = core;
    this.#state = state;
    this.#session = session;
    this.#watches = watches;
    this.blobs = new RoomBlobs(session, name, core.blobLimit(), state.signal);
    this.history = new RoomHistory((...request) => this.#call(...request), name, state.ledger);
    this.presence = new RoomPresence(
      (shown) => {
        const json = shown === undefined ? undefined : core.checkPresence(stringify(shown));
        // Nobody is there to see it without a hub, or once the room is closed.
        this.#call("setPresence", { state: json }).catch(() => {});
      },
      (listener) => this.#subscribe("presence", listener),
    );
  }

  /**
   * Holds and syncs only the cells under these prefixes, in every tab, from now on. `[""]` is the whole
   * room. Other cells leave at once, but for those that queued saves or live queries need.
   */
  async select(prefixes: readonly string[]): Promise<void> {
    const keys = prefixesOf(prefixes);
    await this.#call("select", { keys });
    this.#watches.deliver();
    const covers = (all: readonly string[], others: readonly string[]) =>
      others.every((other) => all.some((prefix) => other.startsWith(prefix)));
    // Another tab's choice may follow in the same news.
    const before = String(this.selection);
    const isHere = () => covers(keys, this.selection) && covers(this.selection, keys);
    await this.#state.until(() => isHere() || String(this.selection) !== before);
  }

  /** Those prefixes. */
  get selection(): string[] {
    return this.#core.selection();
  }

  /** The prefixes that this client may read, as the hub has last said. */
  get readable(): string[] {
    return this.#core.readable();
  }

  /** Whether it has what the hub has under a key or a prefix. */
  isSynced(prefix: string): boolean {
    return this.isReady && this.#core.isHeld(checkText("prefix", prefix));
  }

  /** Tells whenever `isSynced(prefix)` changes. */
  onSynced(prefix: string, listener: (isSynced: boolean) => void, options?: WaitOptions): Stop {
    return this.#onFlip(() => this.isSynced(prefix), listener, options);
  }

  /**
   * Whether no queued save changes a cell whose key starts with `prefix`, so that the hub has all that
   * is shown there. `todos/1` also covers `todos/10`. A queued call counts only by its prediction.
   */
  isConfirmed(prefix: string): boolean {
    return this.#core.isConfirmed(checkText("prefix", prefix));
  }

  /** Tells whenever `isConfirmed(prefix)` changes. */
  onConfirmed(
    prefix: string,
    listener: (isConfirmed: boolean) => void,
    options?: WaitOptions,
  ): Stop {
    return this.#onFlip(() => this.isConfirmed(prefix), listener, options);
  }

  #onFlip(read: () => boolean, listener: (value: boolean) => void, options?: WaitOptions): Stop {
    const signal = signalOf(options);
    let was = read();
    const stop = this.#state.onReport.add(() => {
      if (read() === was) return;
      was = !was;
      listener(was);
    });
    return until(signal, stop);
  }

  /** @internal A tab's queries have to tell the tab with the store what they need. */
  holdFor({ needs, loading, signal }: Reach): void {
    if (!this.#session.isGuest || signal.aborted || this.#state.signal.aborted) return;
    if (!this.isReady) {
      loading.add(this.name);
      this.onReady(() => loading.delete(this.name), { signal });
    }
    const request = { method: "holdKeys", room: this.name, keys: needs(this.name) };
    until(
      signal,
      until(
        this.#state.signal,
        this.#session.subscribe(request, () => {}),
      ),
    );
  }

  /**
   * What a cell shows, or `undefined` if there is none. The type is the caller's word. A key outside
   * the part of the room that is held throws `not_synced`.
   */
  get<T = CellValue>(key: string): T | undefined {
    const value = this.peek<T>(key);
    if (value === undefined) this.#core.checkHeld(key);
    return value;
  }

  /** The same, but `undefined` for such a key too. */
  peek<T = CellValue>(key: string): T | undefined {
    return this.#core.get(checkText("key", key));
  }

  has(key: string): boolean {
    if (this.kind(key) !== undefined) return true;
    this.#core.checkHeld(key);
    return false;
  }

  kind(key: string): CellKind | undefined {
    return this.#core.kind(checkText("key", key)) as CellKind | undefined;
  }

  /** The keys that start with `prefix`, in order. */
  keys(prefix = ""): string[] {
    return this.#core.keys(checkText("prefix", prefix));
  }

  /** Those cells. With `after` and `limit`, a page of them. */
  entries<T = CellValue>(
    prefix = "",
    page: { after?: string; limit?: number } = {},
  ): [key: string, value: T][] {
    checkOptions(page, ["after", "limit"]);
    const limit = page.limit === undefined ? undefined : checkIndex("limit", page.limit);
    const [cells, bytes] = this.#core.entries(checkText("prefix", prefix), page.after, limit);
    for (const index of bytes) cells[index][1] = Uint8Array.from(cells[index][1]);
    return cells;
  }

  /** The epoch of a cell's last confirmed change. */
  revision(key: string): number | undefined {
    return this.#core.revision(checkText("key", key));
  }

  /** A sequence's items, with ids that mean the same on every replica. */
  items<T = Json>(key: string): { id: string; value: T }[] | undefined {
    return this.#core.items(checkText("key", key));
  }

  /** A part of a document. */
  node<T = Json>(key: string, path: string): T | undefined {
    return this.#core.node(checkText("key", key), checkText("path", path));
  }

  /** The id of a document's node, with which a path may start. */
  nodeId(key: string, path: string): string | undefined {
    return this.#core.nodeId(checkText("key", key), checkText("path", path));
  }

  /** Where the node that a path or an id names is now, as patches name it. */
  nodePath(key: string, path: string): string | undefined {
    return this.#core.nodePath(checkText("key", key), checkText("path", path));
  }

  /** A rich text's characters, embeds and block markers. */
  spans(text: TextAddress): Span[] | undefined {
    return this.#core.spans(...keyAndPath(text));
  }

  /** A rich text as escaped HTML. */
  html(text: TextAddress): string | undefined {
    return this.#core.html(...keyAndPath(text));
  }

  markdown(text: TextAddress): string | undefined {
    return this.#core.markdown(...keyAndPath(text));
  }

  /** A place that stays with the character on its `side`, if the text has that position. */
  cursor(text: TextAddress, pos: number, side: "left" | "right" = "left"): Cursor | undefined {
    return this.#core.cursor(...keyAndPath(text), checkIndex("pos", pos), side === "right");
  }

  /** Where a cursor is now, unless it is none, or the text there has not arrived. */
  position(text: TextAddress, cursor: Cursor): number | undefined {
    return this.#core.position(...keyAndPath(text), String(cursor));
  }

  /** Calls `listener` after each change under a prefix, with all that one save or frame has done. */
  watch(prefix: string, listener: WatchListener, options: WatchOptions = {}): Stop {
    const stop = this.#watches.add(this.#core, [prefix, false], listener, options);
    return until(this.#state.signal, stop);
  }

  /** The same for one cell. */
  watchCell(key: string, listener: WatchListener, options: WatchOptions = {}): Stop {
    const stop = this.#watches.add(this.#core, [key, true], listener, options);
    return until(this.#state.signal, stop);
  }

  /** Follows a query over this room, until it or the room is closed. It has its results at once. */
  query<T = CellValue, J = Joins>(query: Query, options?: WaitOptions): LiveQuery<T, J> {
    return new LiveQuery(
      this.#watches,
      [this.name, query],
      this.#state.signal,
      options,
      this.#openNamed,
    );
  }

  /** Waits until `read` gives something other than `undefined`. It runs now, and after each change. */
  waitUntil<T>(read: (room: Room) => T | undefined, { signal }: WaitOptions = {}): Promise<T> {
    let stop: Stop | undefined;
    const found = new Promise<T>((resolve, reject) => {
      const look = () => {
        try {
          const value = read(this);
          if (value !== undefined) resolve(value);
        } catch (error) {
          reject(error);
        }
      };
      stop = this.watch("", look, { initial: false, patches: true });
      look();
    });
    return abortable(abortable(found, this.#state.signal), signal).finally(stop);
  }

  /** Makes one atomic save, which is visible on return. If `edit` throws, nothing has happened. */
  edit(edit: EditFunction, options?: SaveOptions): Save {
    const local = this.#transact(edit, options && this.#terms(options), false);
    return this.#made(local, options?.source);
  }

  /** Has the hub run a mutator. Until its outcome, the edits of the client's own `mutators` are shown. */
  call(mutator: string, args?: unknown, options?: SaveOptions): Save;
  /** The same, with the edits of `predict` shown instead. */
  call(mutator: string, args: unknown, predict?: EditFunction, options?: SaveOptions): Save;
  call(
    mutator: string,
    args: unknown = null,
    third?: EditFunction | SaveOptions,
    last?: SaveOptions,
  ): Save {
    const [predict, options = {}] =
      third && typeof third === "object" && last === undefined
        ? [undefined, third]
        : [third as EditFunction | undefined, last];
    const terms = this.#terms(options, [mutator, args]);
    const own = predict ? undefined : this.#predictor.of(this.name, mutator, stringify(args));
    let predicted: unknown;
    let local: number | undefined;
    if (own) {
      const edit = (tx: Transaction) => {
        this.#core.predict();
        predicted = own(tx);
        return predicted;
      };
      try {
        local = this.#transact(edit, terms, false);
      } catch {
        // It may well succeed on the hub's cells.
        predicted = undefined;
      }
    }
    local ??= this.#transact(predict ?? (() => {}), terms, false);
    return Object.assign(this.#made(local, options.source), { predicted });
  }

  /** Stores edits as a draft, neither shown nor sent. */
  async keep(edit: EditFunction): Promise<Draft> {
    const save = this.#made(this.#transact(edit, undefined, true));
    await save.stored();
    const draft = this.drafts().find((draft) => draft.id === save.id);
    if (!draft) throw new SynclineError("not_found", "the draft has been discarded already");
    return draft;
  }

  undoManager(options: UndoOptions): UndoManager {
    const core = this.#core.undoManager(stringify(options));
    return new UndoManager(core, (local) => this.#made(local));
  }

  /** The stored drafts, oldest first. It is the same array until they change. */
  drafts(): readonly Draft[] {
    return this.#state.drafts;
  }

  onDrafts(listener: (drafts: readonly Draft[]) => void, options?: WaitOptions): Stop {
    return this.#state.onDrafts.add(listener, options);
  }

  /** Makes a draft's edits again, on the same characters and items, as a stored save that replaces it. */
  async retryDraft(draft: Draft | number): Promise<Save> {
    const { ledger } = this.#state;
    await ledger.allTaken();
    const save = await this.#amend("retryDraft", idOf(draft), (ticket) =>
      ledger.follow(this.#session.isGuest ? undefined : ticket, ticket),
    );
    this.#watches.deliver();
    await save.stored();
    return save;
  }

  /** Removes a draft for good. */
  async discardDraft(draft: Draft | number): Promise<void> {
    await this.#amend("discardDraft", idOf(draft), (ticket) =>
      this.#state.ledger.stored({ ticket }),
    );
  }

  /** What the replica has set aside to follow a restored hub, oldest first. */
  archives(): Promise<Archive[]> {
    return this.#call("archives");
  }

  async discardArchive(id: number): Promise<void> {
    await this.#amend("discardArchive", id, (ticket) => this.#state.ledger.stored({ ticket }));
  }

  /** Calls `listener` with the saves that wait for their outcome: soon, and after each change. */
  onQueue(listener: (queue: QueuedSaves[]) => void, { signal }: WaitOptions = {}): Stop {
    return until(signal, this.#subscribe("queue", listener));
  }

  /** What a queued save does. */
  async queuedEdits(id: number): Promise<Edit[] | undefined> {
    return (await this.#call<Edit[] | null>("queuedEdits", { id })) ?? undefined;
  }

  /** How many of the hub's saves are on this disk. */
  get epoch(): number {
    return this.#state.epoch;
  }

  /** @internal Waits until the room is no longer at this epoch. */
  passes(epoch: number, signal: AbortSignal): Promise<void> {
    return this.#state.until(() => this.epoch !== epoch, signal);
  }

  /** Whether a hub has ever said what the room holds. Until then, an absent cell may well exist. */
  get isReady(): boolean {
    return this.#state.isReady;
  }

  /** @internal Unlike `ready`, it outlasts the room's being unavailable. */
  onReady(listener: () => void, { signal }: WaitOptions): void {
    this.#state.until(() => this.isReady, signal).then(listener, () => {});
  }

  /** Waits until it has. It fails if the hub does not serve the room to this token. */
  async ready(options?: WaitOptions): Promise<void> {
    const signal = signalOf(options);
    await this.#call("ready", {}, signal);
    await this.#state.until(() => this.isReady, signal);
  }

  /** Waits until every save made so far has its outcome, and all that the hub has accepted is here. */
  async sync(options?: WaitOptions): Promise<void> {
    const signal = signalOf(options);
    await abortable(this.#state.ledger.allTaken(), signal);
    await this.#call("sync", {}, signal);
  }

  /** A page of the hub's log, from the first entry after an epoch that it still has. */
  log(after = 0, { signal }: WaitOptions = {}): Promise<LogPage> {
    return this.#call("log", { after }, signal);
  }

  #terms(options: SaveOptions, call?: object): string | undefined {
    checkOptions(options, [
      "idempotencyKey",
      "expiresIn",
      "after",
      "lease",
      "message",
      "undo",
      "label",
      "source",
    ]);
    const { idempotencyKey, expiresIn, after, lease, message, undo, label } = options;
    if (message !== undefined) checkText("message", message);
    if (label !== undefined) checkText("label", label);
    if (after?.some((save) => !save.belongsTo(this.#state.ledger))) {
      throw invalid("a save can only come after saves of its own room");
    }
    if (
      (call ?? idempotencyKey ?? expiresIn ?? after ?? lease ?? message ?? undo ?? label) ===
      undefined
    )
      return undefined;
    return stringify({
      ...{ call, undo, label, idempotencyKey, expiresIn, message },
      lease: lease && [lease.name, lease.fence],
      after: after?.flatMap(({ local }) => local ?? []),
      afterAtHost: after?.flatMap(({ local, ticket }) => (local === undefined ? [ticket] : [])),
    });
  }

  #transact(edit: EditFunction, terms: string | undefined, isKept: boolean): number {
    this.#state.signal.throwIfAborted();
    if (typeof edit !== "function") {
      throw invalid(`an edit or a prediction must be a function, and is ${typeof edit}`);
    }
    const core = this.#core;
    core.begin(terms, isKept);
    try {
      transact(core, edit);
    } catch (error) {
      core.abandon();
      throw error;
    }
    return core.finish();
  }

  #made(local: number, source?: unknown): Save {
    const save = this.#state.ledger.made(local);
    this.#session.edited(this.name);
    this.#watches.deliver(source);
    this.#state.onReport.tell();
    return save;
  }

  #call<T>(method: string, fields: object = {}, signal?: AbortSignal): Promise<T> {
    if (this.#state.signal.aborted) return Promise.reject(this.#state.signal.reason);
    const call = this.#session.call<T>({ method, room: this.name, ...fields }, signal);
    return abortable(call, this.#state.signal);
  }

  async #amend<T>(
    method: Amendment["method"],
    id: number,
    made: (ticket: number) => T,
  ): Promise<T> {
    const { signal } = this.#state;
    signal.throwIfAborted();
    return abortable(this.#session.amend({ method, room: this.name, id }, made), signal);
  }

  #subscribe<T>(method: string, listener: (item: T) => void): Stop {
    const stop = this.#session.subscribe({ method, room: this.name }, listener);
    return until(this.#state.signal, stop);
  }
}

/** @internal */
export function prefixesOf(prefixes: readonly string[]): string[] {
  if (!Array.isArray(prefixes)) throw invalid("a selection is a list of prefixes");
  return prefixes.map((prefix) => checkText("prefix", prefix));
}

function idOf(draft: Draft | number): number {
  return typeof draft === "number" ? draft : draft.id;
}
