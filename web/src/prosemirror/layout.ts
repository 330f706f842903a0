// The document that shows some lines, and which position of the one is which of the other.

import type { ContentMatch, Node, Schema } from "prosemirror-model";
import { type Line, lengthOf } from "./lines.js";
import { Outliner } from "./outline.js";
import { closed, Renderer } from "./render.js";
import { docPosIn, rowAt, rowsOf, type ShownRow, textPosIn } from "./rows.js";
import { Vocabulary } from "./vocabulary.js";

/** The lines of one top-level node. It is rendered again only if they or `before` change. */
interface Chunk {
  lines: readonly Line[];
  /** Usually one. */
  nodes: readonly Node[];
  before: ContentMatch;
  after: ContentMatch;
  /** The positions that it takes in the document, and in the rich text. */
  size: number;
  length: number;
  /** Counted from its own start. */
  rows?: ShownRow[];
}

interface Placed {
  chunk: Chunk;
  pos: number;
  start: number;
}

/** What the layouts of one editor share. */
interface Workshop {
  vocabulary: Vocabulary;
  outliner: Outliner;
  renderer: Renderer;
  /** By their first lines. */
  chunks: WeakMap<Line, Chunk>;
}

export class Layout {
  readonly lines: readonly Line[];
  readonly doc: Node;
  readonly #workshop: Workshop;
  readonly #chunks: Placed[] = [];

  static of(schema: Schema, lines: readonly Line[]): Layout {
    const vocabulary = Vocabulary.of(schema);
    const [outliner, renderer] = [new Outliner(vocabulary), new Renderer(vocabulary)];
    return new Layout({ vocabulary, outliner, renderer, chunks: new WeakMap() }, lines);
  }

  private constructor(workshop: Workshop, lines: readonly Line[]) {
    this.#workshop = workshop;
    this.lines = lines;
    const top = workshop.vocabulary.schema.topNodeType;
    const nodes: Node[] = [];
    let [match, pos, start] = [top.contentMatch, 0, 0];
    const place = (chunk: Chunk) => {
      if (chunk.size > 0) this.#chunks.push({ chunk, pos, start });
      for (const node of chunk.nodes) nodes.push(node);
      match = chunk.after;
      pos += chunk.size;
      start += chunk.length;
    };
    for (let index = 0; index < lines.length; ) {
      const chunk = this.#chunkAt(index, match);
      place(chunk);
      index += chunk.lines.length;
    }
    place(chunkOf([], closed({ match, nodes: [] }).content, match, match));
    this.doc = top.create(null, nodes);
  }

  get vocabulary(): Vocabulary {
    return this.#workshop.vocabulary;
  }

  /** The layout of other lines, with the same nodes for those that are the same objects. */
  with(lines: readonly Line[]): Layout {
    return lines === this.lines ? this : new Layout(this.#workshop, lines);
  }

  textPos(pos: number): number {
    const placed = rowAt(this.#chunks, pos, (it) => it.pos);
    const row = placed && rowAt(this.#rows(placed.chunk), pos - placed.pos, startOfNode);
    return placed && row ? placed.start + textPosIn(row, pos - placed.pos) : 0;
  }

  docPos(textPos: number): number {
    const placed = rowAt(this.#chunks, textPos, (it) => it.start + (it.chunk.length > 0 ? 0 : 0.5));
    const row = placed && rowAt(this.#rows(placed.chunk), textPos - placed.start, (it) => it.start);
    return placed && row ? placed.pos + docPosIn(row, textPos - placed.start) : 0;
  }

  /** The range of the top-level nodes that touch a range, and so of its neighbours too. */
  around(from: number, to: number): [from: number, to: number] {
    const first = rowAt(this.#chunks, from - 1, (it) => it.pos);
    const last = rowAt(this.#chunks, to, (it) => it.pos);
    return first && last ? [first.pos, last.pos + last.chunk.size] : [from, to];
  }

  /** The rows of the nodes in a range. */
  rows(from: number, to: number): ShownRow[] {
    const rows: ShownRow[] = [];
    for (const { chunk, pos, start } of this.#chunks) {
      if (pos >= to) break;
      if (pos + chunk.size <= from) continue;
      for (const row of this.#rows(chunk)) {
        if (pos + row.pos < from || pos + row.pos >= to) continue;
        rows.push({ ...row, pos: pos + row.pos, start: start + row.start, end: start + row.end });
      }
    }
    return rows;
  }

  #chunkAt(index: number, before: ContentMatch): Chunk {
    const { outliner, renderer, chunks, vocabulary } = this.#workshop;
    const first = this.lines[index] as Line;
    const joins = (at: number) =>
      at < this.lines.length && outliner.joins(first, this.lines[at] as Line);
    const known = chunks.get(first);
    const isIntact = known?.lines.every((line, offset) => line === this.lines[index + offset]);
    if (known?.before === before && isIntact && !joins(index + known.lines.length)) return known;
    let end = index + 1;
    while (joins(end)) end += 1;
    const lines = this.lines.slice(index, end);
    const children = { parent: vocabulary.schema.topNodeType, match: before, nodes: [] };
    renderer.fill(children, outliner.outline(lines));
    const chunk = chunkOf(lines, children.nodes, before, children.match);
    chunks.set(first, chunk);
    return chunk;
  }

  #rows(chunk: Chunk): ShownRow[] {
    if (chunk.rows) return chunk.rows;
    let [index, lineStart, reached, nth] = [0, 0, 0, 0];
    chunk.rows = rowsOf(chunk.nodes, 0).map((row, at, rows) => {
      nth = rows[at - 1]?.node === row.node ? nth + 1 : 0;
      const source = this.#workshop.renderer.sources.get(row.node)?.[nth];
      for (; source && chunk.lines[index] !== source.line; index += 1) {
        lineStart += lengthOf(chunk.lines[index] as Line);
      }
      const start = source ? lineStart + source.from : reached;
      const end = source ? lineStart + source.to : reached;
      const hasMarker = source?.line.block !== undefined && source.to === source.line.width;
      reached = end + (hasMarker ? 1 : 0);
      const { node, pos, content, parents, shared } = row;
      return { node, pos, content, parents, shared, source, start, end, hasMarker };
    });
    return chunk.rows;
  }
}

function chunkOf(
  lines: readonly Line[],
  nodes: readonly Node[],
  before: ContentMatch,
  after: ContentMatch,
): Chunk {
  const size = nodes.reduce((sum, node) => sum + node.nodeSize, 0);
  const length = lines.reduce((sum, line) => sum + lengthOf(line), 0);
  return { lines, nodes, before, after, size, length };
}

/** A position just before a textblock counts as its start. */
function startOfNode(row: ShownRow): number {
  const isFirstLine = row.node.isTextblock && !row.node.type.spec.code;
  return isFirstLine ? row.pos - 1 : row.pos;
}
