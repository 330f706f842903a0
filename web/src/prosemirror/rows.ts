// A ProseMirror document as rows: what would each be a line of a rich text.

import { Fragment, type Node } from "prosemirror-model";
import type { Source } from "./render.js";

/** A container. Rows that are in the same one have the same object. */
export interface Parent {
  node: Node;
}

/** A textblock, a line of a code block, or a block without content. */
export interface Row {
  node: Node;
  /** Where its content starts. A block without content is its own. */
  pos: number;
  content: Fragment;
  parents: readonly Parent[];
  /** How many of those have started before it. */
  shared: number;
}

/** A row that shows a part of the rich text, or that the schema has asked for. */
export interface ShownRow extends Row {
  source: Source | undefined;
  /** Its range in the rich text, without the marker. */
  start: number;
  end: number;
  hasMarker: boolean;
}

export function rowsOf(nodes: readonly Node[], start: number): Row[] {
  const rows: Row[] = [];
  let shared = 0;
  const visit = (children: readonly Node[], from: number, parents: readonly Parent[]) => {
    let pos = from;
    for (const node of children) {
      if (node.isTextblock) {
        let offset = pos + 1;
        for (const content of node.type.spec.code ? codeLines(node) : [node.content]) {
          rows.push({ node, pos: offset, content, parents, shared });
          offset += content.size + 1;
          shared = parents.length;
        }
      } else if (node.childCount === 0) {
        rows.push({ node, pos, content: Fragment.from(node), parents, shared });
      } else {
        visit(node.children, pos + 1, [...parents, { node }]);
      }
      shared = parents.length;
      pos += node.nodeSize;
    }
  };
  visit(nodes, start, []);
  return rows;
}

function codeLines(node: Node): Fragment[] {
  const lines: Fragment[] = [];
  let from = 0;
  node.forEach((child, offset) => {
    for (const { index } of child.text?.matchAll(/\n/g) ?? []) {
      lines.push(node.content.cut(from, offset + index));
      from = offset + index + 1;
    }
  });
  lines.push(node.content.cut(from));
  return lines.map((line) => (line.size === 0 ? Fragment.empty : line));
}

/** The last row that starts at or before a position, or else the first. */
export function rowAt<T>(
  rows: readonly T[],
  pos: number,
  startOf: (row: T) => number,
): T | undefined {
  let [low, high] = [0, rows.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (startOf(rows[middle] as T) <= pos) low = middle;
    else high = middle - 1;
  }
  return rows[low];
}

/** Where the rich text has the character that a row shows after `count` others. */
export function afterShown(row: ShownRow, count: number): number {
  let offset = count;
  for (const hidden of row.source?.hidden ?? []) if (hidden <= offset) offset += 1;
  return row.start + offset;
}

/** The position in the rich text for one in a row. Any inline node takes one there. */
export function textPosIn(row: ShownRow, pos: number): number {
  let [left, count] = [Math.max(pos - row.pos, 0), 0];
  for (const child of row.content.content) {
    if (left <= 0) break;
    count += child.isText ? Math.min(left, child.nodeSize) : 1;
    left -= child.nodeSize;
  }
  return Math.min(afterShown(row, count), row.end);
}

/** The reverse. */
export function docPosIn(row: ShownRow, textPos: number): number {
  const offset = Math.max(textPos - row.start, 0);
  let left = offset - (row.source?.hidden.filter((hidden) => hidden < offset).length ?? 0);
  let pos = row.pos;
  for (const child of row.content.content) {
    if (left <= 0) break;
    pos += child.isText ? Math.min(left, child.nodeSize) : child.nodeSize;
    left -= child.isText ? child.nodeSize : 1;
  }
  return pos;
}
