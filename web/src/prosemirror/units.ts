// Rows as characters, embeds and markers, and which of them an edit has kept.

import type { Mappable } from "prosemirror-transform";
import type { Attributes } from "../cells.js";
import type { Json } from "../json.js";
import { embedOf, NEWLINE } from "./inline.js";
import { NO_MARKS, sameJson } from "./lines.js";
import type { Row } from "./rows.js";
import type { Vocabulary } from "./vocabulary.js";

export const MARKER = Symbol("marker");

export interface Unit<R extends Row = Row> {
  /** A character, an embed or a marker. */
  value: string | { embed: Json } | typeof MARKER;
  marks: Attributes;
  row: R;
  /** Where it is in the document. The marker of a block without content is nowhere. */
  pos: number | undefined;
  /** How many positions of a rich text the row shows before it. */
  offset: number;
}

export function unitsOf<R extends Row>(vocabulary: Vocabulary, rows: readonly R[]): Unit<R>[] {
  const units: Unit<R>[] = [];
  for (const row of rows) {
    let [pos, offset] = [row.pos, 0];
    for (const node of row.content.content) {
      if (node.text === undefined) {
        const { embed, marks = NO_MARKS } = embedOf(vocabulary, node);
        units.push({ value: { embed }, marks, row, pos, offset });
        pos += node.nodeSize;
        offset += 1;
        continue;
      }
      const marks = vocabulary.marks.write(node.marks);
      for (const letter of node.text) {
        units.push({
          value: letter === "\n" ? { embed: NEWLINE } : letter,
          marks,
          row,
          pos,
          offset,
        });
        pos += letter.length;
        offset += letter.length;
      }
    }
    const end = row.node.isTextblock ? pos : undefined;
    units.push({ value: MARKER, marks: NO_MARKS, row, pos: end, offset });
  }
  return units;
}

/**
 * For each new unit, the index of the old one that it is, or -1. The steps say which have stayed.
 * Of a range that they have replaced, the ends that read the same have stayed too.
 */
export function pair(old: readonly Unit[], now: readonly Unit[], mapping: Mappable): Int32Array {
  const origins = new Int32Array(now.length).fill(-1);
  const isSame = (from: number, to: number) => sameJson(old[from]?.value, now[to]?.value);
  let [oldStart, newStart, next] = [0, 0, 0];
  const closeGap = (oldEnd: number, newEnd: number) => {
    let [from, to] = [oldStart, newStart];
    while (from < oldEnd && to < newEnd && isSame(from, to)) origins[to++] = from++;
    let [last, newLast] = [oldEnd - 1, newEnd - 1];
    while (last >= from && newLast >= to && isSame(last, newLast)) origins[newLast--] = last--;
    [oldStart, newStart] = [oldEnd + 1, newEnd + 1];
  };
  old.forEach((unit, index) => {
    const mapped = unit.pos === undefined ? undefined : mapping.mapResult(unit.pos, 1);
    if (!mapped || mapped.deleted) return;
    while (next < now.length && (now[next]?.pos ?? -1) < mapped.pos) next += 1;
    if (now[next]?.pos !== mapped.pos || !isSame(index, next)) return;
    closeGap(index, next);
    origins[next++] = index;
  });
  closeGap(old.length, now.length);
  return origins;
}
