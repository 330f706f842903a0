// A ProseMirror editor without a DOM, bound to a room.

import assert from "node:assert/strict";
import { getSchema } from "@tiptap/core";
import { TaskItem, TaskList } from "@tiptap/extension-list";
import { TableKit } from "@tiptap/extension-table";
import StarterKit from "@tiptap/starter-kit";
import { EditorState, TextSelection } from "prosemirror-state";
import { richTextDoc, sharedRichText } from "syncline/prosemirror";
import { defer, openClient } from "./hub.js";
import { after, basic } from "./prosemirror.js";

export const tiptap = getSchema([
  StarterKit,
  TableKit,
  TaskList,
  TaskItem.configure({ nested: true }),
]);

export function assertSame(actual, expected, label) {
  if (!actual.eq(expected)) assert.deepEqual(actual.toJSON(), expected.toJSON(), label);
}

export async function openRoom(t, options) {
  return (await openClient(t, options)).room("notes");
}

/** It has what the binding uses of an `EditorView`, and remakes its plugins' views as that does. */
export function openEditor(t, room, settings = {}) {
  const { schema = basic, text = "body", plugins = [], doc, ...options } = settings;
  const errors = [];
  const plugin = sharedRichText(room, text, { onError: (error) => errors.push(error), ...options });
  let pluginView;
  const view = {
    state: EditorState.create({
      doc: doc ?? richTextDoc(room, text, schema),
      plugins: [plugin, ...plugins],
    }),
    errors,
    editable: true,
    composing: false,
    hasFocus: () => true,
    dispatch: (tr) => view.updateState(view.state.apply(tr)),
    updateState(state) {
      const isReconfigured = state.plugins !== view.state.plugins;
      view.state = state;
      if (!isReconfigured) return pluginView.update();
      pluginView.destroy();
      pluginView = plugin.spec.view(view);
    },
    destroy() {
      pluginView?.destroy();
      pluginView = undefined;
    },
    select(anchor, head = anchor) {
      view.dispatch(view.state.tr.setSelection(TextSelection.create(view.state.doc, anchor, head)));
    },
    after: (text) => after(view.state.doc, text),
    type: (text) => view.dispatch(view.state.tr.insertText(text)),
    run: (command) => command(view.state, view.dispatch),
    shown: () => view.state.doc.content.content.join(" "),
  };
  pluginView = plugin.spec.view(view);
  defer(t, view.destroy);
  return view;
}

export function write(room, ...spans) {
  return room.edit((tx) => {
    const text = tx.richText("body");
    text.replace(text.length, 0, spans);
  });
}

export const end = (type = "paragraph", more = {}) => ({ block: { type, ...more } });

/** The patches of the saves from now on. */
export function patchesOf(room, key = "body") {
  const patches = [];
  const listener = (updates) => patches.push(...updates.flatMap((it) => it.patches ?? [it]));
  room.watchCell(key, listener, { initial: false, patches: true });
  return patches;
}
