import type { Node } from "prosemirror-model";
import { EditorState, PluginKey, type Selection, type Transaction } from "prosemirror-state";
import { Mapping } from "prosemirror-transform";
import { DecorationSet, type EditorView } from "prosemirror-view";
import { Carets } from "../carets.js";
import { type History, historyOf } from "../codemirror/history.js";
import type { SynclineError } from "../errors.js";
import { attempt, type Stop } from "../listeners.js";
import { editsOf } from "./edits.js";
import { Layout } from "./layout.js";
import { lineAt } from "./lines.js";
import { Mirror } from "./mirror.js";
import type { SharedRichTextOptions } from "./options.js";
import { decorate } from "./remote-carets.js";
import { type Ends, isInText, placesOf, selectionAt } from "./selection.js";
import { stepTo } from "./steps.js";
import type { Target } from "./target.js";
import { endTrail, type Trail, trailTo } from "./trail.js";

/** The plugin's state is the others' carets. A transaction from the room has them as its meta. */
export const pluginKey = new PluginKey<DecorationSet>("syncline");

/** ProseMirror can end a composition with neither an event nor a transaction. */
const COMPOSITION_POLL_MS = 30;

/**
 * Keeps one editor and one rich text alike. The editor shows a layout, and its own changes are
 * made to the rich text at once. Only while a composition would be disturbed do both wait.
 */
export class Binding {
  readonly #view: EditorView;
  readonly #target: Target;
  readonly #mirror: Mirror;
  readonly #carets: Carets;
  readonly #history: History;
  readonly #onError: (error: SynclineError) => void;
  readonly #stopPresence: Stop;
  #layout: Layout;
  /** The editor's copy of the layout's document, once it has one, and the selection in that. */
  #shown: { doc: Node; selection: Selection } | undefined;
  #phase: "idle" | "saving" | "showing" | "destroyed" = "idle";
  /** The state that the room's transaction is being applied to. */
  #behind: EditorState | undefined;
  #areCaretsStale = true;
  #isHolding = false;
  /** An undo is shown at once, even if that ends a composition. */
  #isReverting = false;
  #poll: ReturnType<typeof setTimeout> | undefined;

  constructor(view: EditorView, target: Target, options: SharedRichTextOptions) {
    const { undoManager: manager, onError = console.error } = options;
    const { room, key } = target;
    const { doc, selection, schema } = view.state;
    this.#view = view;
    this.#target = target;
    this.#onError = onError;
    this.#layout = Layout.of(schema, []);
    this.#history = manager ? { manager, release() {} } : historyOf(room, key);
    this.#carets = new Carets(room);
    this.#mirror = new Mirror(target, () => this.#roomChanged());
    this.#stopPresence = room.presence.onChange(() => this.#roomChanged());
    this.#layout = this.#layout.with(this.#mirror.lines);
    if (doc.content.eq(this.#layout.doc.content)) this.#shown = { doc, selection };
    endTrail(doc);
    // A view takes no transaction while it makes its plugins' views.
    queueMicrotask(() => this.settle());
  }

  /** Whether another plugin is answering the room's change with one of its own, as every peer would. */
  isEcho(tr: Transaction, state: EditorState): boolean {
    return this.#phase === "showing" && tr.docChanged && state !== this.#view.state;
  }

  update(): void {
    // A view updates its plugins even when one of them has filtered the transaction out.
    if (this.#view.state === this.#behind) return;
    if (this.#phase === "showing") this.#phase = "idle";
    if (this.#shown) this.settle();
  }

  /** Saves the editor's changes, and shows the room's. */
  settle(): void {
    if (this.#phase !== "idle") return;
    const { state, composing } = this.#view;
    clearTimeout(this.#poll);
    if (composing) this.#poll = setTimeout(() => this.settle(), COMPOSITION_POLL_MS);
    const isEdited = state.doc !== this.#shown?.doc;
    const mayHold = composing && !this.#isReverting;
    this.#isHolding = mayHold && (this.#isHolding || (!isEdited && this.#wouldDisturb()));
    if (this.#isHolding) return;
    const trail = trailTo(state.doc);
    endTrail(state.doc);
    if (!isEdited) this.#show(this.#follow(state.selection));
    // Any other document was not made by editing, as when the app puts an old state back.
    else this.#show(trail && trail.start === this.#shown?.doc ? this.#save(trail) : undefined);
  }

  can(way: "undo" | "redo"): boolean {
    const { manager } = this.#history;
    return this.#view.editable && (way === "undo" ? manager.canUndo : manager.canRedo);
  }

  revert(way: "undo" | "redo"): void {
    this.#isReverting = true;
    try {
      this.settle();
      this.#attempt(() => {
        this.#noteSelection(this.#view.state.selection);
        const selection = this.#history.manager[way]()?.selection;
        if (selection && this.#target.isAt(selection.key, selection.path)) this.#select(selection);
      });
    } finally {
      this.#isReverting = false;
    }
  }

  destroy(): void {
    this.#phase = "destroyed";
    clearTimeout(this.#poll);
    const trail = trailTo(this.#view.state.doc);
    if (this.#isHolding && trail && trail.start === this.#shown?.doc) this.#save(trail);
    this.#mirror.stop();
    this.#stopPresence();
    this.#carets.hide();
    // When the editor gets other plugins, the next binding takes the history over first.
    queueMicrotask(() => this.#history.release());
  }

  #select({ anchor, head }: { anchor: number; head: number }): void {
    const { tr } = this.#view.state;
    const selection = selectionAt(tr.doc, this.#layout, [anchor, head]);
    this.#view.dispatch(tr.setSelection(selection).scrollIntoView());
  }

  #roomChanged(): void {
    this.#areCaretsStale = true;
    if (this.#shown) this.settle();
  }

  /** A browser drops its composition when the text node changes, or any element around it is remade. */
  #wouldDisturb(): boolean {
    const { selection, tr } = this.#view.state;
    const { $head } = selection;
    if (this.#mirror.lines === this.#layout.lines || $head.depth === 0) return false;
    stepTo(tr, this.#layout.with(this.#mirror.lines).doc);
    return tr.doc.nodeAt(tr.mapping.map($head.before(1))) !== $head.node(1);
  }

  /** Where a selection in the layout is in the rich text now. */
  #follow(selection: Selection): Ends | undefined {
    if (this.#mirror.lines === this.#layout.lines || !isInText(this.#layout, selection)) return;
    return this.#drifted(selection);
  }

  #drifted(selection: Selection): Ends {
    const { drift, lines } = this.#mirror;
    return placesOf(this.#layout, selection).map(([pos, side]) => {
      const moved = drift.map(pos, side);
      if (!selection.empty || side < 0) return moved;
      // A caret at a block's start goes with the block, and not into the word that another begins there.
      return Math.max(drift.map(pos, -1), lineAt(lines, moved).start);
    }) as Ends;
  }

  #noteSelection(selection: Selection): void {
    if (this.#mirror.lines.length === 0) return;
    this.#history.manager.select(this.#target.address, ...this.#drifted(selection));
  }

  /** Gives the selection in the rich text, if the editor's document may not be what that has become. */
  #save({ start, maps, standsAlone }: Trail): Ends | undefined {
    const { doc, selection } = this.#view.state;
    const [mirror, mapping, phase] = [this.#mirror, new Mapping(maps), this.#phase];
    let [others, isAlone] = [mirror.drift.maps.length, false];
    this.#phase = "saving";
    try {
      this.#attempt(() => {
        mirror.catchUp();
        others = mirror.drift.maps.length;
        const wasCurrent = mirror.lines === this.#layout.lines;
        const edit = editsOf(this.#layout, { before: start, after: doc, mapping }, mirror.drift);
        if (this.#shown) this.#noteSelection(this.#shown.selection);
        if (standsAlone) this.#history.manager.endGroup();
        if (edit) mirror.edit(edit);
        if (standsAlone) this.#history.manager.endGroup();
        isAlone = wasCurrent;
      });
    } finally {
      this.#phase = phase;
    }
    if (isAlone) return undefined;
    const [theirs, own] = [mirror.drift.slice(0, others), mirror.drift.slice(others)];
    const place = (pos: number) =>
      own.map(theirs.map(this.#layout.textPos(mapping.invert().map(pos)), -1));
    return [place(selection.anchor), place(selection.head)];
  }

  #show(selected: Ends | undefined): void {
    const { state, composing } = this.#view;
    const [shown, layout] = [this.#shown, this.#layout.with(this.#mirror.lines)];
    const { tr } = state;
    if (layout !== this.#layout || state.doc !== shown?.doc) stepTo(tr, layout.doc);
    const selection = selected && selectionAt(tr.doc, layout, selected);
    if (selection && !selection.eq(tr.selection)) tr.setSelection(selection);
    if (state.storedMarks) tr.setStoredMarks(state.storedMarks);
    // Typing somewhere else is another undo.
    if (state.doc === shown?.doc && !state.selection.eq(shown.selection) && !composing) {
      this.#attempt(() => this.#history.manager.endGroup());
    }
    this.#layout = layout;
    this.#shown = { doc: tr.doc, selection: tr.selection };
    const carets = this.#attempt(() => this.#exchangeCarets(tr));
    if (tr.docChanged || tr.selectionSet || carets) {
      this.#dispatch(tr, carets ?? pluginKey.getState(state)?.map(tr.mapping, tr.doc));
    }
  }

  /** Shows this selection to the others, and gives theirs if they have to be drawn again. */
  #exchangeCarets({ doc, selection }: Transaction): DecorationSet | undefined {
    const [anchor, head] = placesOf(this.#layout, selection);
    this.#mirror.mark(
      anchor[0] === head[0] ? [head] : [anchor, head].sort(([one], [other]) => one - other),
    );
    if (this.#view.hasFocus()) this.#carets.show(this.#target.address, anchor[0], head[0]);
    // A caret that is drawn into a composition's text node would split it.
    if (!this.#areCaretsStale || this.#view.composing) return undefined;
    this.#areCaretsStale = false;
    const others = this.#carets.others(this.#target.address);
    const drawn = pluginKey.getState(this.#view.state);
    if (others.length === 0 && drawn === DecorationSet.empty) return undefined;
    return decorate(doc, this.#layout, others);
  }

  #dispatch(tr: Transaction, carets: DecorationSet | undefined): void {
    const { state } = this.#view;
    this.#phase = "showing";
    this.#behind = state;
    try {
      this.#view.dispatch(tr.setMeta(pluginKey, carets).setMeta("addToHistory", false));
    } finally {
      this.#behind = undefined;
      if (this.#phase === "showing") this.#phase = "idle";
    }
    if (this.#view.state !== state || !tr.docChanged) return;
    // Another plugin has filtered it out, but the room is not to be refused. Only a new state passes.
    const { doc, selection } = tr;
    this.#view.updateState(EditorState.create({ doc, selection, plugins: state.plugins }));
  }

  #attempt<T>(action: () => T): T | undefined {
    return attempt(action, this.#onError);
  }
}
