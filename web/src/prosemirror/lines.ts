// A rich text as lines. A patch makes new objects only of the lines that it touches.

import type { Attributes, Block, Span } from "../cells.js";

export type Inline = Exclude<Span, { block: Block }>;

/** The content of one block, and its marker, which only the last line may lack. */
export interface Line {
  readonly spans: readonly Inline[];
  readonly block: Block | undefined;
  /** The positions that it takes without its marker. */
  readonly width: number;
}

export const NO_MARKS: Attributes = Object.freeze({});

export function widthOf(span: Span): number {
  return "text" in span ? span.text.length : 1;
}

export function lengthOf(line: Line): number {
  return line.width + (line.block ? 1 : 0);
}

/** Which line has a position, and where that begins. */
export function lineAt(lines: readonly Line[], pos: number): { index: number; start: number } {
  let [index, start] = [0, 0];
  for (const line of lines) {
    if (!line.block || start + line.width >= pos) break;
    start += lengthOf(line);
    index += 1;
  }
  return { index, start };
}

export function sameJson(one: unknown, other: unknown): boolean {
  if (one === other) return true;
  if (typeof one !== "object" || typeof other !== "object" || !one || !other) return false;
  if (Array.isArray(one) !== Array.isArray(other)) return false;
  const members = Object.entries(one);
  return (
    members.length === Object.keys(other).length &&
    members.every(([name, value]) => sameJson(value, (other as Record<string, unknown>)[name]))
  );
}

/** Appends a span, and joins it to a text with the same marks. */
export function append(spans: Span[], span: Span): void {
  const last = spans.at(-1);
  const isText = last && "text" in last && "text" in span;
  if (isText && sameJson(last.marks ?? NO_MARKS, span.marks ?? NO_MARKS)) {
    spans[spans.length - 1] = { ...last, text: last.text + span.text };
  } else {
    spans.push(span);
  }
}

export function linesOf(spans: readonly Span[]): Line[] {
  const lines: Line[] = [];
  let [content, width]: [Inline[], number] = [[], 0];
  for (const span of spans) {
    if ("block" in span) {
      lines.push({ spans: content, block: span.block, width });
      [content, width] = [[], 0];
    } else {
      append(content, span);
      width += widthOf(span);
    }
  }
  if (width > 0) lines.push({ spans: content, block: undefined, width });
  return lines;
}

export function cut<T extends Span>(spans: readonly T[], from: number, to: number): T[] {
  const parts: T[] = [];
  let pos = 0;
  for (const span of spans) {
    const [start, end] = [Math.max(from - pos, 0), Math.min(to - pos, widthOf(span))];
    if (start < end)
      parts.push("text" in span ? { ...span, text: span.text.slice(start, end) } : span);
    pos += widthOf(span);
  }
  return parts;
}

/** The lines with `count` positions from `pos` replaced. */
export function splice(
  lines: readonly Line[],
  pos: number,
  count: number,
  spans: readonly Span[],
): Line[] {
  const { index: first, start } = lineAt(lines, pos);
  const old: Span[] = [];
  let last = first;
  for (let end = start; last < lines.length && end <= pos + count; last += 1) {
    const line = lines[last] as Line;
    for (const span of line.spans) old.push(span);
    if (line.block) old.push({ block: line.block });
    end += lengthOf(line);
  }
  const [before, after] = [cut(old, 0, pos - start), cut(old, pos + count - start, Infinity)];
  return lines.slice(0, first).concat(linesOf(before.concat(spans, after)), lines.slice(last));
}

/** One UTF-16 unit for each position. */
export function plainOf(lines: readonly Line[]): string {
  const plain = (span: Inline) => ("text" in span ? span.text : "\ufffc");
  return lines.map((line) => line.spans.map(plain).join("") + (line.block ? "\n" : "")).join("");
}
