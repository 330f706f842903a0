// A selection in the editor, and in the rich text.

import type { Node } from "prosemirror-model";
import { type Selection, TextSelection } from "prosemirror-state";
import type { Layout } from "./layout.js";
import type { Place } from "./mirror.js";

export type Ends<T = number> = [anchor: T, head: T];

/**
 * A range stays with what is inside it. A caret stays with the character before it, unless that
 * is the end of another block.
 */
export function placesOf(layout: Layout, { anchor, head, $head }: Selection): Ends<Place> {
  const side = (pos: number, other: number) =>
    pos < other || (pos === other && $head.parentOffset === 0) ? 1 : -1;
  return [
    [layout.textPos(anchor), side(anchor, head)],
    [layout.textPos(head), side(head, anchor)],
  ];
}

/** Whether the rich text has a position for each end. It has none in a row that only fills a gap. */
export function isInText(layout: Layout, selection: Selection): boolean {
  const isExact = (pos: number) => layout.docPos(layout.textPos(pos)) === pos;
  return selection instanceof TextSelection && isExact(selection.anchor) && isExact(selection.head);
}

export function selectionAt(doc: Node, layout: Layout, [anchor, head]: Ends): Selection {
  return TextSelection.between(
    doc.resolve(layout.docPos(anchor)),
    doc.resolve(layout.docPos(head)),
  );
}
