// A room, and CodeMirror editors on it, for the tests to drive.

import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { Compartment, EditorState, Transaction } from "@codemirror/state";
import { EditorView, highlightSpecialChars, keymap } from "@codemirror/view";
import { Client } from "syncline";
import { redo, sharedText, undo } from "syncline/codemirror";

Object.assign(window, { EditorState, EditorView, highlightSpecialChars, redo, sharedText, undo });
window.views = [];
window.errors = [];
/** Each change that the binding has made to an editor, as `[from, to, inserted]`. */
window.shown = [];
window.binding = new Compartment();

window.connect = async (options) => {
  window.client = await Client.open({ store: "notes", ...options });
  window.room = await client.room("notes");
  if (options.hub) await room.sync();
};

const record = EditorView.updateListener.of(({ transactions }) => {
  for (const transaction of transactions.filter((it) => it.annotation(Transaction.remote))) {
    transaction.changes.iterChanges((from, to, _from, _to, text) => {
      shown.push([from, to, text.toString()]);
    });
  }
});

window.mount = (text, { doc, extensions = [], ...options } = {}) => {
  window.view = new EditorView({
    doc,
    parent: document.body,
    extensions: [
      // As in `basicSetup`, which most apps have.
      [history(), keymap.of([...defaultKeymap, ...historyKeymap])],
      EditorState.allowMultipleSelections.of(true),
      // A fault of the binding must fail the test, and not only be logged.
      EditorView.exceptionSink.of((error) => reportError(error)),
      record,
      extensions,
      binding.of(sharedText(room, text, { onError: ({ code }) => errors.push(code), ...options })),
    ],
  });
  views.push(view);
};

/** The others' carets in an editor, as `[name, position]`. */
window.carets = (editor = view) =>
  [...editor.dom.querySelectorAll(".syncline-caret")].map((caret) => [
    caret.textContent,
    editor.posAtDOM(caret),
  ]);
