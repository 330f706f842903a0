// Binds a CodeMirror 6 editor to a text of a room.

import { type Extension, Facet, Prec } from "@codemirror/state";
import { type Command, EditorView, keymap, ViewPlugin } from "@codemirror/view";
import type { TextAddress } from "../cells.js";
import { checkOptions, invalid } from "../errors.js";
import type { Room } from "../room.js";
import { Binding, type SharedTextOptions } from "./binding.js";
import { caretLayer } from "./caret-layer.js";
import { lineEndings } from "./line-endings.js";
import { checkPlainText } from "./room-text.js";

export type { SharedTextOptions };

const bindingPlugin = Facet.define<ViewPlugin<Binding>, ViewPlugin<Binding> | undefined>({
  combine(plugins) {
    if (plugins.length > 1) throw invalid("an editor can have only one sharedText");
    return plugins[0];
  },
});

function revert(view: EditorView, way: "undo" | "redo"): boolean {
  const plugin = view.state.facet(bindingPlugin);
  if (!plugin || view.state.readOnly) return false;
  return view.plugin(plugin)?.revert(way) ?? false;
}

/** Takes back this client's latest edits, leaves the others', and restores the selection. */
export const undo: Command = (view) => revert(view, "undo");

/** Makes again what {@link undo} has taken back. */
export const redo: Command = (view) => revert(view, "redo");

/** Keeps a key from CodeMirror's own history, even when there is nothing to take back. */
function claiming(command: Command): Command {
  return (view) => {
    command(view);
    return true;
  };
}

const undoKeys = Prec.high([
  keymap.of([
    { key: "Mod-z", run: claiming(undo), shift: claiming(redo) },
    { win: "Ctrl-y", linux: "Ctrl-y", run: claiming(redo) },
  ]),
  // The browser's Edit menu, and a phone's gestures.
  EditorView.domEventHandlers({
    beforeinput({ inputType }, view) {
      if (inputType !== "historyUndo" && inputType !== "historyRedo") return false;
      return claiming(inputType === "historyUndo" ? undo : redo)(view);
    },
  }),
]);

/**
 * Makes an editor show and edit a text: a cell's key, or a key and a path in that document. The
 * room's text replaces whatever the editor starts with, and only an edit creates one.
 */
export function sharedText(
  room: Room,
  text: TextAddress,
  options: SharedTextOptions = {},
): Extension {
  checkOptions(options, ["undoManager", "onError"]);
  if (typeof room?.watchCell !== "function") throw invalid("room must be an open room; await it");
  if (typeof text !== "string" && typeof text?.path !== "string") {
    throw invalid("text must be a cell's key, or { key, path } for a text in a document");
  }
  checkPlainText(room, text);
  const plugin = ViewPlugin.define((view) => new Binding(view, room, text, options));
  // First, so that the app's own listeners find each edit in the room.
  const settle = EditorView.updateListener.of((update) => {
    update.view.plugin(plugin)?.settle(update);
  });
  return [
    Prec.highest([plugin, settle]),
    bindingPlugin.of(plugin),
    caretLayer,
    lineEndings,
    undoKeys,
  ];
}
