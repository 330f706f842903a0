// Binds a ProseMirror editor to a rich text of a room.

import { keydownHandler } from "prosemirror-keymap";
import type { Node, Schema } from "prosemirror-model";
import { type Command, type EditorState, Plugin, type Transaction } from "prosemirror-state";
import { DecorationSet, type EditorView } from "prosemirror-view";
import type { TextAddress } from "../cells.js";
import { invalid } from "../errors.js";
import type { Room } from "../room.js";
import { Binding, pluginKey } from "./binding.js";
import { Layout } from "./layout.js";
import { linesOf } from "./lines.js";
import { checkSharing, type SharedRichTextOptions } from "./options.js";
import { Target } from "./target.js";
import { extendTrail } from "./trail.js";

export type { SharedRichTextOptions };

/** Commands get a state, from which they find the plugin, and so its view's binding. */
const bindings = new WeakMap<Plugin, Binding>();

function revert(way: "undo" | "redo"): Command {
  return (state, dispatch) => {
    const plugin = pluginKey.get(state);
    const binding = plugin && bindings.get(plugin);
    if (!binding?.can(way)) return false;
    if (dispatch) binding.revert(way);
    return true;
  };
}

/** Takes back this client's latest edits, leaves the others', and restores the selection. */
export const undo: Command = revert("undo");

/** Makes again what {@link undo} has taken back. */
export const redo: Command = revert("redo");

/** Keeps a key from the browser's own history, even when there is nothing to take back. */
function claiming(command: Command): Command {
  return (state, dispatch) => {
    command(state, dispatch);
    return true;
  };
}

const handleKeyDown = keydownHandler({
  "Mod-z": claiming(undo),
  "Shift-Mod-z": claiming(redo),
  "Mod-y": claiming(redo),
});

/** The browser's Edit menu, and a phone's gestures. */
function beforeinput(view: EditorView, event: InputEvent): boolean {
  if (event.inputType !== "historyUndo" && event.inputType !== "historyRedo") return false;
  event.preventDefault();
  return claiming(event.inputType === "historyUndo" ? undo : redo)(view.state, view.dispatch);
}

/** What an editor with this schema shows of a rich text. It needs no DOM. */
export function richTextDoc(room: Room, text: TextAddress, schema: Schema): Node {
  if (!schema?.topNodeType) throw invalid("schema must be a ProseMirror schema");
  return Layout.of(schema, linesOf(new Target(room, text).read())).doc;
}

/** Whether a transaction shows what is in the room, and is not the user's. */
export function isFromRoom(tr: Transaction): boolean {
  return tr.getMeta(pluginKey) !== undefined;
}

/**
 * Makes an editor show and edit a rich text: a cell's key, or a key and a path in that document.
 * The room's text replaces whatever the editor starts with, and only an edit creates one.
 */
export function sharedRichText(
  room: Room,
  text: TextAddress,
  options: SharedRichTextOptions = {},
): Plugin {
  const target = new Target(room, text);
  checkSharing(options);
  const plugin: Plugin<DecorationSet> = new Plugin({
    key: pluginKey,
    state: {
      init: () => DecorationSet.empty,
      apply(tr, carets) {
        if (isFromRoom(tr)) return tr.getMeta(pluginKey);
        if (tr.docChanged) extendTrail(tr);
        return carets.map(tr.mapping, tr.doc);
      },
    },
    filterTransaction: (tr: Transaction, state: EditorState) =>
      !bindings.get(plugin)?.isEcho(tr, state),
    view(view) {
      if (bindings.has(plugin)) throw invalid("each editor needs its own sharedRichText plugin");
      const binding = new Binding(view, target, options);
      bindings.set(plugin, binding);
      return {
        update: () => binding.update(),
        destroy() {
          bindings.delete(plugin);
          binding.destroy();
        },
      };
    },
    props: {
      decorations: (state) => pluginKey.getState(state),
      handleKeyDown,
      handleDOMEvents: {
        beforeinput,
        // Only an editor with the focus shows its selection to the others.
        focus: () => queueMicrotask(() => bindings.get(plugin)?.settle()),
      },
    },
  });
  return plugin;
}
