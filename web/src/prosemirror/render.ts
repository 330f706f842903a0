// Makes valid nodes of any outline. What is out of place is given the nodes that it lacks, or
// another type, or moves out of its container. Only what fits nowhere is left out.

import { type ContentMatch, Fragment, type Node, type NodeType } from "prosemirror-model";
import { contentOf } from "./inline.js";
import { cut } from "./lines.js";
import type { Box, Leaf, Part, Piece } from "./outline.js";
import type { Markup, Vocabulary } from "./vocabulary.js";

/** Where a row of the editor comes from. */
export interface Source extends Piece {
  /** The embeds that are not shown, as offsets from `from`. */
  hidden: readonly number[];
}

/** The children of one node, so far. */
export interface Children {
  parent: NodeType;
  match: ContentMatch;
  nodes: Node[];
}

export class Renderer {
  /** One for each row of a node. A node that only fills a gap has none. */
  readonly sources = new WeakMap<Node, Source[]>();
  readonly #vocabulary: Vocabulary;
  readonly #textblocks = new WeakMap<Piece, Node>();

  constructor(vocabulary: Vocabulary) {
    this.#vocabulary = vocabulary;
  }

  /** Adds what it can, and leaves out the rest. */
  fill(children: Children, parts: Part[]): void {
    for (let rest = parts; rest.length > 0; ) rest = this.#addAll(children, rest).slice(1);
  }

  /** Stops at the first leaf that does not fit, and gives the parts from that one on. */
  #addAll(children: Children, parts: Part[]): Part[] {
    const due = parts.toReversed();
    for (let part = due.pop(); part; part = due.pop()) {
      if ("parts" in part) {
        for (const left of this.#addBox(children, part).toReversed()) due.push(left);
      } else if (!this.#addLeaf(children, part)) {
        return [part, ...due.reverse()];
      }
    }
    return [];
  }

  /** Gives what has to follow the box instead of being in it. */
  #addBox(children: Children, box: Box): Part[] {
    const { type, attrs, marks } = box.markup;
    const add = adderFor(children, box.markup);
    if (!add) return box.parts;
    const inner: Children = { parent: type, match: type.contentMatch, nodes: [] };
    const [misfit, ...rest] = this.#addAll(inner, box.parts);
    if (inner.nodes.length > 0) {
      add(type.create(attrs, closed(inner), children.parent.allowedMarks(marks)));
    }
    if (!misfit) return [];
    return rest.length > 0 ? [misfit, { ...box, parts: rest }] : [misfit];
  }

  #addLeaf(children: Children, { markup, pieces }: Leaf): boolean {
    const [first] = pieces as [Piece];
    if (first.embed) {
      const node = first.embed.mark(children.parent.allowedMarks(first.embed.marks));
      this.sources.set(node, [{ ...first, hidden: [] }]);
      const add = adderFor(children, node);
      add?.(node);
      return add !== undefined;
    }
    if (markup && this.#addText(children, markup, pieces)) return true;
    // Each line of a code block that is out of place stands alone, as far as they fit.
    const { standIns } = this.#vocabulary;
    const added = pieces.filter((piece) =>
      standIns.some((it) => this.#addText(children, it, [piece])),
    );
    return added.length > 0;
  }

  #addText(children: Children, markup: Markup, pieces: Piece[]): boolean {
    const add = adderFor(children, markup);
    const marks = children.parent.allowedMarks(markup.marks);
    const node = add && this.#textblock({ ...markup, marks }, pieces);
    if (node) add(node);
    return node !== undefined;
  }

  #textblock({ type, attrs, marks }: Markup, pieces: Piece[]): Node | undefined {
    const sole = pieces.length === 1 ? pieces[0] : undefined;
    const known = sole && this.#textblocks.get(sole);
    if (known?.hasMarkup(type, attrs, marks)) return known;
    const [nodes, sources]: [Node[], Source[]] = [[], []];
    for (const piece of pieces) {
      const content = contentOf(
        this.#vocabulary,
        cut(piece.line.spans, piece.from, piece.to),
        type,
      );
      if (!content) return undefined;
      if (sources.length > 0) nodes.push(type.schema.text("\n"));
      for (const node of content.nodes) nodes.push(node);
      sources.push({ ...piece, hidden: content.hidden });
    }
    const node = type.create(attrs, nodes, marks);
    if (!type.validContent(node.content)) return undefined;
    this.sources.set(node, sources);
    if (sole) this.#textblocks.set(sole, node);
    return node;
  }
}

/** The children, and whatever their parent needs after them. */
export function closed({ match, nodes }: Pick<Children, "match" | "nodes">): Fragment {
  const end = match.validEnd ? null : match.fillBefore(Fragment.empty, true);
  return Fragment.fromArray(nodes).append(end ?? Fragment.empty);
}

/** A way to add a node of this type: as it is, after empty nodes, or inside new ones. */
function adderFor(children: Children, { type, attrs }: Markup): ((node: Node) => void) | undefined {
  const push = (node: Node) => {
    children.match = children.match.matchType(node.type) as ContentMatch;
    children.nodes.push(node);
  };
  if (children.match.matchType(type)) return push;
  const probe = Fragment.from(type.create(attrs));
  const before = children.match.fillBefore(probe);
  if (before) {
    return (node) => {
      before.forEach(push);
      push(node);
    };
  }
  const wrappers = children.match.findWrapping(type);
  if (!wrappers) return undefined;
  const wrap = (node: Node, wrapper: NodeType) => wrapper.createAndFill(null, node) as Node;
  return (node) => push(wrappers.reduceRight(wrap, node));
}
