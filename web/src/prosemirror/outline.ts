// Lines, nested by the containers that they share. Whether the schema allows that comes later.

import type { Node } from "prosemirror-model";
import { nodeOf } from "./inline.js";
import { type Line, widthOf } from "./lines.js";
import { GROUP, OWN, shapeOf } from "./shape.js";
import type { Markup, Vocabulary } from "./vocabulary.js";

/** A part of a line that is one node: all of it, unless it has embeds that are blocks here. */
export interface Piece {
  line: Line;
  from: number;
  to: number;
  embed?: Node;
}

/** Neighbours with one key are one node. */
interface Keyed {
  key: string | undefined;
}

export interface Box extends Keyed {
  markup: Markup;
  parts: Part[];
}

/** One piece, or the lines of a code block. */
export interface Leaf extends Keyed {
  markup: Markup | undefined;
  pieces: Piece[];
}

export type Part = Box | Leaf;

/** All that depends on one line alone. */
interface Plan {
  levels: (Keyed & { markup: Markup; continues?: boolean })[];
  leaf: Leaf;
}

const LIST = "list ";

export class Outliner {
  readonly #vocabulary: Vocabulary;
  readonly #plans = new WeakMap<Line, Plan>();

  constructor(vocabulary: Vocabulary) {
    this.#vocabulary = vocabulary;
  }

  /** Whether `line` goes on in the top-level node that `first` has started. */
  joins(first: Line, line: Line): boolean {
    const [open, plan] = [this.#plan(first), this.#plan(line)];
    const key = (open.levels[0] ?? open.leaf).key;
    if (key === undefined) return false;
    if (plan.levels[0]?.continues) return key.startsWith(LIST);
    return key === (plan.levels[0] ?? plan.leaf).key;
  }

  outline(lines: readonly Line[]): Part[] {
    const top: Part[] = [];
    for (const line of lines) {
      const { levels, leaf } = this.#plan(line);
      let parts = top;
      let isInItem = false;
      for (const { key, markup, continues } of levels) {
        const last = parts.at(-1);
        const isShared: boolean = continues
          ? isInItem || (key !== undefined && last?.key?.startsWith(LIST) === true)
          : key !== undefined && last?.key === key;
        const box = isShared && last && "parts" in last ? last : { key, markup, parts: [] };
        if (box !== last) parts.push(box);
        isInItem = isShared && continues === true && key !== undefined;
        parts = box.parts;
      }
      const last = parts.at(-1);
      if (leaf.key !== undefined && last?.key === leaf.key && "pieces" in last) {
        last.pieces.push(...leaf.pieces);
      } else {
        for (const piece of leaf.pieces) parts.push({ ...leaf, pieces: [piece] });
      }
    }
    return top;
  }

  #plan(line: Line): Plan {
    const known = this.#plans.get(line);
    if (known) return known;
    const { frames, type, attributes } = shapeOf(line.block);
    const levels = frames.flatMap((frame): Plan["levels"] => {
      const [markup, item] = this.#vocabulary.containers(frame);
      if (!markup) return [];
      if (!item)
        return [{ markup, key: frame.id === OWN ? undefined : `box ${frame.kind}:${frame.id}` }];
      const continues = frame.item === undefined;
      const key = `${LIST}${markup.type.name}:${continues ? "" : frame.id}`;
      return [
        { markup, key, continues },
        { markup: item, key: undefined, continues },
      ];
    });
    const markup = this.#vocabulary.textblock(type, attributes);
    const whole = [{ line, from: 0, to: line.width }];
    const leaf = markup?.type.spec.code
      ? { markup, pieces: whole, key: `${codeKey(markup)}:${attributes[GROUP] ?? ""}` }
      : { markup, pieces: this.#split(line) ?? whole, key: undefined };
    const plan = { levels, leaf };
    this.#plans.set(line, plan);
    return plan;
  }

  #split(line: Line): Piece[] | undefined {
    const pieces: Piece[] = [];
    let [from, offset] = [0, 0];
    for (const span of line.spans) {
      const embed = "embed" in span ? nodeOf(this.#vocabulary, span) : undefined;
      if (embed?.isBlock) {
        if (from < offset) pieces.push({ line, from, to: offset });
        pieces.push({ line, from: offset, to: offset + 1, embed });
        from = offset + 1;
      }
      offset += widthOf(span);
    }
    if (from < offset) pieces.push({ line, from, to: offset });
    return from > 0 ? pieces : undefined;
  }
}

/** Lines in two languages are two code blocks, whatever their ids. */
export function codeKey({ type, attrs }: Pick<Markup, "type" | "attrs">): string {
  return `code ${type.name} ${typeof attrs.language === "string" ? attrs.language : ""}`;
}
