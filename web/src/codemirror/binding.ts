import { Annotation, ChangeSet, type EditorState, Transaction } from "@codemirror/state";
import { type EditorView, logException, type PluginValue, type ViewUpdate } from "@codemirror/view";
import { Carets } from "../carets.js";
import { keyAndPath, type TextAddress } from "../cells.js";
import type { SynclineError } from "../errors.js";
import { attempt, type Stop } from "../listeners.js";
import type { Room } from "../room.js";
import type { UndoManager } from "../undo.js";
import { caretLayer, drawCarets } from "./caret-layer.js";
import { inWholeScalars, splitAround } from "./changes.js";
import { heldByComposition } from "./composition.js";
import { type History, historyOf } from "./history.js";
import { RoomText } from "./room-text.js";

export interface SharedTextOptions {
  /** A history that the app shares with other cells. By default a cell's editors have their own. */
  undoManager?: UndoManager;
  /** Told why an edit or an undo could not be saved. By default CodeMirror logs it. */
  onError?: (error: SynclineError) => void;
}

/** Marks a transaction that shows the room's changes, and holds those that are still to be shown. */
const fromRoom = Annotation.define<ChangeSet>();

/** With `EditContext`, no event of the page says that a composition has ended. */
const COMPOSITION_POLL_MS = 30;

/** What the user does that is undone by itself, however soon it follows typing. */
const OWN_STEPS = ["input.paste", "input.drop", "delete.cut", "move"];

/**
 * Keeps one editor and one text alike. Each may be ahead for a moment: the editor until its update
 * has ended, and the room while the user composes. So both are kept as changes of a common base.
 */
export class Binding implements PluginValue {
  readonly #view: EditorView;
  readonly #text: RoomText;
  readonly #carets: Carets;
  readonly #history: History;
  readonly #onError: (error: SynclineError) => void;
  readonly #stopPresence: Stop;
  #base: EditorState;
  /** From the base to the editor. */
  #unsaved: ChangeSet;
  /** From the base to the room. */
  #unshown: ChangeSet;
  #startsGroup = false;
  #areCaretsStale = true;
  /** The editor takes no transaction now, and `settle` will be called when it does. */
  #isBusy = true;
  #isDestroyed = false;
  #poll: ReturnType<typeof setTimeout> | undefined;

  constructor(view: EditorView, room: Room, address: TextAddress, options: SharedTextOptions) {
    const { undoManager: manager, onError } = options;
    this.#view = view;
    this.#base = view.state;
    this.#unsaved = this.#unshown = ChangeSet.empty(view.state.doc.length);
    this.#onError = onError ?? ((error) => logException(view.state, error, "syncline"));
    this.#history = manager ? { manager, release() {} } : historyOf(room, keyAndPath(address)[0]);
    this.#carets = new Carets(room);
    this.#text = new RoomText(room, address, view.state.doc, {
      changed: (changes) => {
        this.#unshown = this.#unshown.compose(changes);
        this.#roomChanged();
      },
      caret: () => this.#selection()[1],
    });
    this.#text.reread();
    this.#stopPresence = room.presence.onChange(() => this.#roomChanged());
    queueMicrotask(() => this.settle());
  }

  update({ transactions }: ViewUpdate): void {
    this.#isBusy = true;
    for (const transaction of transactions) {
      const rest = transaction.annotation(fromRoom);
      if (rest) {
        this.#unshown = rest;
        this.#unsaved = ChangeSet.empty(rest.length);
      } else {
        this.#unsaved = this.#unsaved.compose(transaction.changes);
        this.#startsGroup ||= ["select", ...OWN_STEPS].some((it) => transaction.isUserEvent(it));
      }
      if (this.#unsaved.empty) this.#base = transaction.state;
    }
  }

  /** Saves the editor's changes and shows the room's. The editor must not be in an update. */
  settle(update?: ViewUpdate): void {
    if (this.#isDestroyed) return;
    if (!this.#unsaved.empty) this.#attempt(() => this.#save());
    this.#startsGroup ||= OWN_STEPS.some((step) =>
      update?.transactions.some((transaction) => transaction.isUserEvent(step)),
    );
    this.#isBusy = false;
    if (this.#isDestroyed) return;
    this.#show();
    const hasMoved = !update || update.docChanged || update.selectionSet || update.focusChanged;
    if (hasMoved && this.#view.hasFocus && !this.#isDestroyed) {
      this.#attempt(() => this.#carets.show(this.#text.address, ...this.#selection()));
    }
  }

  /** Undoes or redoes, and says whether there was anything to take back. */
  revert(way: "undo" | "redo"): boolean {
    const undone = this.#attempt(() => {
      this.#noteSelection();
      return this.#history.manager[way]();
    });
    const selection = undone?.selection;
    if (selection && this.#text.isAt(selection.key, selection.path)) {
      const toEditor = this.#unshown.invertedDesc;
      const place = (pos: number) => toEditor.mapPos(Math.min(pos, toEditor.length));
      this.#view.dispatch({
        selection: { anchor: place(selection.anchor), head: place(selection.head) },
        scrollIntoView: true,
        userEvent: `select.${way}`,
      });
    }
    return undone !== undefined;
  }

  destroy(): void {
    this.#isDestroyed = true;
    clearTimeout(this.#poll);
    this.#text.stop();
    this.#stopPresence();
    this.#history.release();
    this.#carets.hide();
  }

  #roomChanged(): void {
    this.#areCaretsStale = true;
    if (!this.#isBusy) this.#show();
  }

  #save(): void {
    this.#text.catchUp();
    this.#noteSelection();
    if (this.#startsGroup) this.#history.manager.endGroup();
    this.#startsGroup = false;
    const { state } = this.#view;
    const own = inWholeScalars(this.#unsaved, this.#base.doc, state.doc);
    // What the room has put at the caret goes after what is typed there, and so splits no word.
    const changes = own.map(this.#unshown, true);
    this.#unshown = this.#unshown.map(own);
    this.#unsaved = ChangeSet.empty(state.doc.length);
    this.#base = state;
    if (!changes.empty) this.#text.edit(changes);
  }

  #show(): void {
    if (this.#unshown.empty && !this.#areCaretsStale) return;
    const { state, compositionStarted } = this.#view;
    const [changes, rest] = compositionStarted
      ? splitAround(this.#unshown, heldByComposition(this.#view))
      : [this.#unshown, ChangeSet.empty(this.#unshown.newLength)];
    clearTimeout(this.#poll);
    if (!rest.empty) this.#poll = setTimeout(() => this.#roomChanged(), COMPOSITION_POLL_MS);
    this.#areCaretsStale = false;
    const others = this.#carets.others(this.#text.address);
    const effects = drawCarets(state.field(caretLayer).map(changes), others, rest.invertedDesc);
    if (changes.empty && effects.length === 0) return;
    this.#view.dispatch({
      changes,
      effects,
      annotations: [
        fromRoom.of(rest),
        Transaction.remote.of(true),
        Transaction.addToHistory.of(false),
      ],
      filter: false,
    });
  }

  /** The main selection before the unsaved changes, in the room's positions. */
  #selection(): [anchor: number, head: number] {
    const { anchor, head } = this.#base.selection.main.map(this.#unshown);
    return [anchor, head];
  }

  #noteSelection(): void {
    const selection = this.#selection();
    if (!selection.every((pos) => this.#text.has(pos))) return;
    this.#history.manager.select(this.#text.address, ...selection);
  }

  #attempt<T>(action: () => T): T | undefined {
    return attempt(action, this.#onError);
  }
}
