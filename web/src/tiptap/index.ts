// Binds a Tiptap editor to a rich text of a room.

import { type CommandProps, Extension } from "@tiptap/core";
import type { Command } from "prosemirror-state";
import type { TextAddress } from "../cells.js";
import { invalid } from "../errors.js";
import {
  redo,
  richTextDoc,
  type SharedRichTextOptions,
  sharedRichText,
  undo,
} from "../prosemirror/index.js";
import type { Room } from "../room.js";

export { isFromRoom } from "../prosemirror/index.js";

export interface SynclineOptions extends SharedRichTextOptions {
  room: Room;
  /** A cell's key, or a key and a path in that document. */
  text: TextAddress;
}

declare module "@tiptap/core" {
  interface Commands<ReturnType> {
    syncline: {
      /** Takes back this client's latest edits, leaves the others', and restores the selection. */
      undo: () => ReturnType;
      /** Makes again what `undo` has taken back. */
      redo: () => ReturnType;
    };
  }
}

function commandOf(command: Command) {
  return () =>
    ({ tr, editor, dispatch }: CommandProps) => {
      // The room changes the document, after which Tiptap's own transaction no longer fits it.
      if (dispatch) tr.setMeta("preventDispatch", true);
      return command(editor.state, dispatch);
    };
}

/** Makes an editor show and edit a rich text: `Syncline.configure({ room, text })`. */
export const Syncline = Extension.create<SynclineOptions>({
  name: "syncline",
  priority: 1000,

  onBeforeCreate() {
    const { editor, options } = this;
    if (editor.extensionManager.extensions.some(({ name }) => name === "undoRedo")) {
      throw invalid("Syncline has its own undo; use StarterKit.configure({ undoRedo: false })");
    }
    if (editor.options.content) {
      throw invalid("the room's text is the editor's content, so give no `content`");
    }
    editor.options.content = richTextDoc(options.room, options.text, editor.schema).toJSON();
  },

  addCommands: () => ({ undo: commandOf(undo), redo: commandOf(redo) }),

  addProseMirrorPlugins() {
    const { room, text, ...options } = this.options;
    return [sharedRichText(room, text, options)];
  },

  dispatchTransaction({ transaction, next }) {
    // Otherwise a mere click would add a paragraph after a last heading or list, for everyone.
    if (!transaction.docChanged) transaction.setMeta("skipTrailingNode", true);
    next(transaction);
  },
});
