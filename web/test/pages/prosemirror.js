// A room, and a ProseMirror or a Tiptap editor on it, for the tests to drive.

import { Editor } from "@tiptap/core";
import { TableKit } from "@tiptap/extension-table";
import StarterKit from "@tiptap/starter-kit";
import { baseKeymap, setBlockType, toggleMark, wrapIn } from "prosemirror-commands";
import { keymap } from "prosemirror-keymap";
import { sinkListItem, splitListItem, wrapInList } from "prosemirror-schema-list";
import { EditorState, TextSelection } from "prosemirror-state";
import { tableEditing } from "prosemirror-tables";
import { EditorView } from "prosemirror-view";
import { Client } from "syncline";
import { richTextDoc, sharedRichText } from "syncline/prosemirror";
import { Syncline } from "syncline/tiptap";
import { after, tabular } from "../support/prosemirror.js";

Object.assign(window, { Editor, StarterKit, Syncline });
window.errors = [];
const onError = ({ code }) => errors.push(code);

window.connect = async (options) => {
  window.client = await Client.open({ store: "notes", ...options });
  window.room = await client.room("notes");
  await room.sync();
};

/** Both editors have Tiptap's keys. */
const editors = {
  prosemirror() {
    const { nodes, marks } = tabular;
    const keys = {
      Enter: splitListItem(nodes.list_item),
      Tab: sinkListItem(nodes.list_item),
      "Mod-b": toggleMark(marks.strong),
      "Mod-Alt-2": setBlockType(nodes.heading, { level: 2 }),
      "Mod-Shift-8": wrapInList(nodes.bullet_list),
      "Mod-Shift-b": wrapIn(nodes.blockquote),
    };
    const shared = sharedRichText(room, "body", { onError });
    const plugins = [shared, keymap(keys), keymap(baseKeymap), tableEditing()];
    const state = EditorState.create({ schema: tabular, plugins });
    return new EditorView(document.body, { state, attributes: { style: "white-space: pre-wrap" } });
  },
  tiptap() {
    window.editor = new Editor({
      element: document.body.appendChild(document.createElement("div")),
      extensions: [
        StarterKit.configure({ undoRedo: false }),
        TableKit,
        Syncline.configure({ room, text: "body", onError }),
      ],
    });
    return editor.view;
  },
};

window.mount = (kind) => {
  window.view = editors[kind]();
  // Tab may move the focus away.
  view.dom.addEventListener("keydown", (event) => event.key === "Tab" && event.preventDefault());
};

/** Selects some text, or with `isCaret` puts the caret after it. */
window.select = (text, isCaret) => {
  const { doc, tr } = view.state;
  const head = after(doc, text);
  view.focus();
  view.dispatch(
    tr.setSelection(TextSelection.create(doc, isCaret ? head : head - text.length, head)),
  );
};

/** Waits until the editor has heard of a move. */
window.afterKey = async () => {
  await new Promise(requestAnimationFrame);
  // An arrow can leave the browser's caret beside Tiptap's table, where that editor loses what is typed.
  if (getSelection().focusNode?.className === "tableWrapper") view.focus();
};

/** Whether the editor has what a new one would have. */
window.isFresh = () => view.state.doc.eq(richTextDoc(room, "body", view.state.schema));

/** The page's textblocks, without the others' names. */
window.lines = () => {
  const copy = view.dom.cloneNode(true);
  for (const caret of copy.querySelectorAll(".syncline-caret")) caret.remove();
  return [...copy.querySelectorAll("p, h1, h2, pre")].map((line) => line.textContent);
};

/** The others' carets, as `[name, the text before it in its block]`. */
window.carets = () =>
  [...view.dom.querySelectorAll(".syncline-caret")].map((caret) => {
    const { parent, parentOffset } = view.state.doc.resolve(view.posAtDOM(caret, 0));
    return [caret.textContent, parent.textBetween(0, parentOffset)];
  });
