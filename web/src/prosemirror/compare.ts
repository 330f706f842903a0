// Finds the rows and units that an edit in the editor has touched, and where each comes from.

import type { Node } from "prosemirror-model";
import type { Mapping } from "prosemirror-transform";
import type { Descendant } from "./blocks.js";
import type { Layout } from "./layout.js";
import { type Row, rowAt, rowsOf, type ShownRow } from "./rows.js";
import { MARKER, pair, type Unit, unitsOf } from "./units.js";

/** What the editor has done since it showed a layout. */
export interface Change {
  /** Equal to the layout's document, and sharing with `after` the nodes that are untouched. */
  before: Node;
  after: Node;
  mapping: Mapping;
}

export interface Comparison {
  /** The rows whose blocks may have changed, and their neighbours. None after mere typing. */
  rows: Descendant[];
  /** Which of those the units are of. */
  from: number;
  to: number;
  old: Unit<ShownRow>[];
  now: Unit[];
  /** For each of `now`, its index in `old`, or -1. */
  origins: Int32Array;
  /** The position in the rich text after the last of `old`. */
  end: number;
}

export function compare(layout: Layout, change: Change): Comparison {
  const { mapping } = change;
  const typed = typedIn(layout, change);
  const [oldRows, newRows] = typed ?? rowsAround(layout, change);
  let [from, kept] = commonEnds(oldRows, newRows, mapping);
  // A row without a marker needs one before another can follow it.
  while (from > 0 && !oldRows[from - 1]?.hasMarker) from -= 1;
  // And a row that only fills a gap would go, if a new one filled it.
  while (kept > 0 && !oldRows.at(-kept)?.source) kept -= 1;
  const to = newRows.length - kept;
  const last = oldRows.at(-kept - 1);
  const end = last ? last.end + (last.hasMarker ? 1 : 0) : (oldRows[0]?.start ?? 0);
  const old = unitsOf(layout.vocabulary, oldRows.slice(from, oldRows.length - kept));
  const now = unitsOf(layout.vocabulary, newRows.slice(from, to));
  const origins = pair(old, now, mapping);
  if (typed) return { rows: [], from: 0, to: 0, old, now, origins, end };

  const markers = new Map<Row, ShownRow | undefined>();
  now.forEach(({ value, row }, index) => {
    if (value === MARKER) markers.set(row, old[origins[index] as number]?.row);
  });
  const inverse = mapping.invert();
  let previous: ShownRow | undefined;
  const rows = newRows.map((row, index): Descendant => {
    if (index < from || index >= to) {
      previous = oldRows[index < from ? index : index - newRows.length + oldRows.length];
      return { row, origin: previous, marker: previous };
    }
    const [marker, back] = [markers.get(row), inverse.mapResult(row.pos, -1)];
    const isInserted = back.deletedAcross || !row.node.isTextblock;
    const origin = isInserted ? (marker ?? previous) : rowAt(oldRows, back.pos, (it) => it.pos);
    previous = origin;
    return { row, origin, marker };
  });
  return { rows, from, to, old, now, origins, end };
}

/** How many children two nodes share at their start, and how many more at their end. */
function sharedChildren(before: Node, after: Node): [number, number] {
  const [old, now] = [before.children, after.children];
  const most = Math.min(old.length, now.length);
  let [start, end] = [0, 0];
  while (start < most && old[start] === now[start]) start += 1;
  while (start + end < most && old[old.length - 1 - end] === now[now.length - 1 - end]) end += 1;
  return [start, end];
}

function sizeOf(nodes: readonly Node[]): number {
  return nodes.reduce((sum, node) => sum + node.nodeSize, 0);
}

/** The one row, as it was and as it is, if nothing but its content has changed. */
function typedIn(layout: Layout, change: Change): [ShownRow[], Row[]] | undefined {
  let { before, after } = change;
  let pos = -1;
  while (!before.isTextblock) {
    const [start, end] = sharedChildren(before, after);
    if (before.childCount !== after.childCount || start + end + 1 !== before.childCount) return;
    pos += 1 + sizeOf(before.children.slice(0, start));
    [before, after] = [before.child(start), after.child(start)];
    if (!before.sameMarkup(after)) return;
  }
  const [oldRows, newRows] = [layout.rows(pos, pos + before.nodeSize), rowsOf([after], pos)];
  const [start, end] = commonEnds(oldRows, newRows, change.mapping);
  const [old, now] = [oldRows[start], newRows[start]];
  if (!old || !now || oldRows.length !== newRows.length || start + end + 1 < newRows.length) return;
  // Without content, only a marker says that a row is there.
  return old.hasMarker || (old.content.size > 0 && now.content.size > 0)
    ? [[old], [now]]
    : undefined;
}

function rowsAround(layout: Layout, { before, after }: Change): [ShownRow[], Row[]] {
  const [start, end] = sharedChildren(before, after);
  const [from, to] = layout.around(
    sizeOf(before.children.slice(0, start)),
    sizeOf(before.children.slice(0, before.childCount - end)),
  );
  const nodes = after.content.cut(from, to + after.content.size - before.content.size).content;
  return [layout.rows(from, to), rowsOf(nodes, from)];
}

/**
 * How many rows have kept their content at the start, and how many more at the end. So Enter at
 * the end of a heading adds a line after it, and leaves the heading its marker.
 */
function commonEnds(old: readonly Row[], now: readonly Row[], mapping: Mapping): [number, number] {
  const isKept = (was: Row | undefined, is: Row | undefined, side: number) =>
    was !== undefined &&
    is !== undefined &&
    mapping.map(was.pos, was.node.isTextblock ? side : 1) === is.pos &&
    was.content.eq(is.content);
  const most = Math.min(old.length, now.length);
  let [start, end] = [0, 0];
  while (start < most && isKept(old[start], now[start], -1)) start += 1;
  while (start + end < most && isKept(old.at(-1 - end), now.at(-1 - end), 1)) end += 1;
  return [start, end];
}
