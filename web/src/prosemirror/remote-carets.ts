// The others' selections as decorations.

import type { Node } from "prosemirror-model";
import { Decoration, DecorationSet } from "prosemirror-view";
import { type Caret, caretElement, selectionAttributes } from "../carets.js";
import type { Layout } from "./layout.js";

/** `doc` is the editor's copy of the layout's document. */
export function decorate(doc: Node, layout: Layout, carets: readonly Caret[]): DecorationSet {
  const decorations = carets.flatMap((caret) => {
    const [anchor, head] = [layout.docPos(caret.anchor), layout.docPos(caret.head)];
    const bar = Decoration.widget(head, (view) => caretElement(caret, view.dom.ownerDocument), {
      key: JSON.stringify([caret.peer, caret.name, caret.color]),
      // What is typed here goes before it, in the text node that the user is in.
      side: 1,
      ignoreSelection: true,
    });
    if (anchor === head) return [bar];
    const [from, to] = [Math.min(anchor, head), Math.max(anchor, head)];
    return [bar, Decoration.inline(from, to, selectionAttributes(caret))];
  });
  return DecorationSet.create(doc, decorations);
}
