// The edits of a rich text that do what was done in the editor. They name only what the editor
// showed, so they cannot delete anything else.

import type { Mappable } from "prosemirror-transform";
import type { Attributes, Block, Span } from "../cells.js";
import type { RichTextEditor } from "../editors.js";
import { blocksOf } from "./blocks.js";
import { type Change, type Comparison, compare } from "./compare.js";
import type { Layout } from "./layout.js";
import { cut, NO_MARKS, sameJson } from "./lines.js";
import type { Marks } from "./marks.js";
import { afterShown, type Row, type ShownRow } from "./rows.js";
import { Script } from "./script.js";
import { MARKER, type Unit } from "./units.js";

type Old = Unit<ShownRow>;

const PARAGRAPH: Block = { type: "paragraph" };

/** `drift` is what has happened to the rich text since the layout. No result means no edit. */
export function editsOf(
  layout: Layout,
  change: Change,
  drift: Mappable,
): ((text: RichTextEditor) => void) | undefined {
  const comparison = compare(layout, change);
  const { rows, from, to } = comparison;
  const script = new Script(layout.vocabulary.marks, drift);
  const changed = blocksOf(layout.vocabulary, rows);
  const blocks = new Map<Row, Block>();
  const lacking = new Set<Row>();
  const isReshaped = changesRows(comparison);
  rows.forEach(({ row, origin, marker }, index) => {
    const stored = marker?.source?.line.block;
    const block = changed[index] ?? origin?.source?.line.block ?? PARAGRAPH;
    blocks.set(row, block);
    if (!marker) return;
    if (marker.hasMarker) {
      if (block !== stored) script.setBlock(marker.end, block);
      return;
    }
    const isChanged = marker.source
      ? block !== (stored ?? PARAGRAPH)
      : !marker.node.sameMarkup(row.node) || !sameParents(marker, row);
    const isCompared = index >= from && index < to;
    if (isCompared && (isChanged || isReshaped)) lacking.add(row);
    else if (isChanged && index < from) script.insert(marker.end, 1, { block });
    else if (isChanged) script.insertLast(marker.end, { block });
  });
  writeUnits(script, layout.vocabulary.marks, comparison, blocks, lacking);
  return script.isEmpty ? undefined : (text) => script.run(text);
}

function sameParents(one: Row, other: Row): boolean {
  return (
    one.parents.length === other.parents.length &&
    one.parents.every(({ node }, depth) => other.parents[depth]?.node.sameMarkup(node))
  );
}

/** Whether rows have come or gone, or have become empty or ceased to be. */
function changesRows({ old, now, origins }: Comparison): boolean {
  const ends = now.flatMap((unit, index) => (unit.value === MARKER ? [{ unit, index }] : []));
  if (ends.length !== old.filter((unit) => unit.value === MARKER).length) return true;
  return ends.some(({ unit, index }) => {
    const origin = old[origins[index] as number];
    return !origin || (origin.offset === 0) !== (unit.offset === 0);
  });
}

function writeUnits(
  script: Script,
  marks: Marks,
  { old, now, origins, end: last }: Comparison,
  blocks: Map<Row, Block>,
  lacking: Set<Row>,
): void {
  let next = 0;
  let inserted: Unit[] = [];
  const closeGap = (end: number) => {
    const [left, right] = [old[next - 1], old[next]];
    const pos = right ? startOf(right) : last;
    // Among what others have put at the same place meanwhile, typing stays with its own line.
    const side = next === end && left && left.value !== MARKER ? -1 : 1;
    const context = inserted.length > 0 ? marksAround(left, old[end]) : [];
    for (const { value, row, marks: wanted } of inserted) {
      if (value === MARKER) {
        script.insert(pos, side, { block: blocks.get(row) ?? PARAGRAPH });
      } else {
        const content = typeof value === "string" ? { text: value } : value;
        script.insert(pos, side, ...withMarks(marks, content, wanted, context));
      }
    }
    for (const gone of old.slice(next, end)) script.delete(startOf(gone), widthOf(gone));
    inserted = [];
    next = end + 1;
  };
  now.forEach((unit, index) => {
    const at = origins[index] as number;
    const origin = old[at];
    if (!origin) {
      inserted.push(unit);
      return;
    }
    if (inserted.length > 0 || at > next) closeGap(at);
    next = at + 1;
    if (unit.value !== MARKER) {
      script.format(startOf(origin), widthOf(origin), origin.marks, unit.marks);
    } else if (lacking.has(unit.row)) {
      script.insert(startOf(origin), 1, { block: blocks.get(unit.row) ?? PARAGRAPH });
    }
  });
  closeGap(old.length);
}

function startOf({ value, row, offset }: Old): number {
  return value === MARKER ? row.end : afterShown(row, offset);
}

function widthOf({ value, row }: Old): number {
  if (value === MARKER) return row.hasMarker ? 1 : 0;
  return typeof value === "string" ? value.length : 1;
}

interface Neighbour {
  shown: Attributes;
  stored: Attributes;
}

function marksAround(...units: (Old | undefined)[]): Neighbour[] {
  return units.flatMap((unit) => {
    const source = unit?.row.source;
    if (!unit || !source || unit.value === MARKER) return [];
    const offset = source.from + startOf(unit) - unit.row.start;
    const stored = cut(source.line.spans, offset, offset + 1)[0]?.marks ?? NO_MARKS;
    return [{ shown: unit.marks, stored }];
  });
}

/**
 * New content, and the marks that overlap, which content cannot bring. Inside a mark that the
 * editor does not show, or shows only in part, it gets that mark as it is stored.
 */
function withMarks(
  marks: Marks,
  content: Span,
  wanted: Attributes,
  [left, right]: Neighbour[],
): [Span, Attributes] {
  const [own, later]: [Attributes, Attributes] = [{ ...wanted }, {}];
  const isInside = (name: string) => sameJson(left?.stored[name], right?.stored[name]);
  for (const name of Object.keys({ ...left?.stored, ...wanted })) {
    const stored = left?.stored[name];
    const isAlike = stored !== undefined && sameJson(left?.shown[name], wanted[name]);
    const value = wanted[name];
    if (isAlike && isInside(name)) {
      own[name] = stored;
    } else if (value !== undefined && marks.behaviour(name).overlaps) {
      later[name] = value;
      delete own[name];
    }
  }
  return [Object.keys(own).length > 0 ? { ...content, marks: own } : content, later];
}
