// The blocks of some edited rows. Each is the block that the row came from, changed only as the
// editor has changed it, so that what the schema does not know stays.

import type { Attributes, Block } from "../cells.js";
import { sameJson } from "./lines.js";
import { codeKey } from "./outline.js";
import type { Row, ShownRow } from "./rows.js";
import {
  blockOf,
  type Frame,
  GROUP,
  LIST_TYPES,
  OF_ITEM,
  OWN,
  type Shape,
  shapeOf,
} from "./shape.js";
import type { Vocabulary } from "./vocabulary.js";

/** A row after an edit. */
export interface Descendant {
  row: Row;
  /** The row that it was, or was split from. */
  origin: ShownRow | undefined;
  /** The row whose marker it has. */
  marker: ShownRow | undefined;
}

/** A container or a code block of the edited document, which needs an id. */
interface Group {
  /** Neighbours of one kind would be read as one if they had the same id. */
  kind: string;
  neighbours: Group[];
  rows: number;
  hasNewRows: boolean;
  /** The id that its lines have had. */
  inherited?: string;
  id?: string;
}

interface Versions {
  stored: Shape;
  before: Shape;
  after: Shape;
  /** For each frame of `after`, the same one in the other two. */
  counterparts: { before?: Frame; stored?: Frame }[];
  /** One for each frame of `after`, and one more for a code block. */
  groups: Group[];
}

/** `undefined` says that a row's block is still that of its origin. */
export function blocksOf(
  vocabulary: Vocabulary,
  rows: readonly Descendant[],
): (Block | undefined)[] {
  const groups = new Map<unknown, Group>();
  let open: Group[] = [];
  const all = rows.map(({ row, origin, marker }, index): Versions => {
    const [after, owners] = shapeOfRow(vocabulary, row);
    const before = origin ? shapeOfRow(vocabulary, origin)[0] : after;
    const stored = origin?.source ? shapeOf(origin.source.line.block) : before;
    const [inBefore, inStored] = [align(after, before), align(before, stored)];
    const counterparts = inBefore.map((frame) => ({
      before: frame,
      stored: origin?.source && frame && inStored[before.frames.indexOf(frame)],
    }));
    const ids = counterparts.map((it) =>
      it.stored && hasId(it.stored) ? it.stored.id : undefined,
    );
    if (row.node.type.spec.code) {
      const previous = rows[index - 1]?.row;
      const goesOn =
        previous?.node === row.node && previous.pos + previous.content.size + 1 === row.pos;
      owners.push([goesOn ? open.at(-1) : {}, codeKey(row.node)]);
      ids.push(stored.type === after.type ? String(stored.attributes[GROUP] ?? "") : undefined);
    }
    open = owners.map(([owner, kind], depth) => {
      const group = groups.get(owner) ?? { kind, neighbours: [], rows: 0, hasNewRows: false };
      groups.set(owner, group).set(group, group);
      const previous = open[depth];
      const isSibling = depth === 0 || groups.get(owners[depth - 1]?.[0]) === open[depth - 1];
      if (previous && previous !== group && isSibling && previous.kind === kind) {
        previous.neighbours.push(group);
        group.neighbours.push(previous);
      }
      group.rows += 1;
      if (marker?.source) group.inherited ??= ids[depth];
      else if (!marker) group.hasNewRows = true;
      return group;
    });
    return { stored, before, after, counterparts, groups: open };
  });
  nameGroups(new Set(groups.values()));
  return all.map((versions, index) =>
    rows[index]?.origin?.source && isUnchanged(versions) ? undefined : merge(vocabulary, versions),
  );
}

/** A line that goes on in an item does not say which list that is in. */
function hasId(frame: Frame): boolean {
  return frame.kind !== "list" || frame.item !== undefined;
}

/** Also gives the container behind each frame, with its kind. */
function shapeOfRow(vocabulary: Vocabulary, row: Row): [Shape, [owner: unknown, kind: string][]] {
  const [frames, owners]: [Frame[], [unknown, string][]] = [[], []];
  for (let depth = 0; depth < row.parents.length; depth += 1) {
    const [parent, child] = [row.parents[depth], row.parents[depth + 1]];
    if (!parent) break;
    const name = vocabulary.name(parent.node.type);
    const attributes = vocabulary.attributes(parent.node);
    const isList = child !== undefined && LIST_TYPES.includes(name);
    const kind = name === "header" ? "cell" : name;
    owners.push([parent, kind]);
    if (!isList) {
      frames.push({ kind, id: "", attributes });
      continue;
    }
    depth += 1;
    for (const [name, value] of Object.entries(vocabulary.attributes(child.node))) {
      attributes[OF_ITEM + name] = value;
    }
    const starts = depth >= row.shared;
    frames.push({
      kind: "list",
      id: "",
      ...(starts ? { item: name, attributes } : { attributes: {} }),
    });
  }
  const { node } = row;
  const type = node.isTextblock ? vocabulary.name(node.type) : "paragraph";
  return [
    { frames, type, attributes: node.isTextblock ? vocabulary.attributes(node) : {} },
    owners,
  ];
}

/** For each frame of one shape, its like in the other, from the innermost out. */
function align(shape: Shape, other: Shape): (Frame | undefined)[] {
  let end = other.frames.length;
  const find = (frame: Frame) => {
    const isLike = (it: Frame, at: number) =>
      at < end && it.kind === frame.kind && hasId(it) === hasId(frame);
    const index = other.frames.findLastIndex(isLike);
    if (index >= 0) end = index;
    return other.frames[index];
  };
  return shape.frames.toReversed().map(find).reverse();
}

/** New ids are random, so that rows which two people add at one place stay two. */
function nameGroups(groups: Set<Group>): void {
  const isFree = (group: Group, id: string) =>
    id === OWN ? group.rows === 1 : group.neighbours.every((other) => other.id !== id);
  for (const group of groups) {
    if (group.inherited !== undefined && isFree(group, group.inherited)) group.id = group.inherited;
  }
  for (const group of groups) {
    const mayLackId =
      ["quote", ...LIST_TYPES].includes(group.kind) || group.kind.startsWith("code ");
    group.id ??= mayLackId && isFree(group, "") ? "" : Math.random().toString(36).slice(2, 8);
  }
}

function isUnchanged({ stored, before, after, counterparts, groups }: Versions): boolean {
  const keepsId = (group: Group, depth: number) => {
    const [frame, old] = [after.frames[depth], counterparts[depth]?.stored];
    if (!frame) return stored.type !== after.type || group.id === (stored.attributes[GROUP] ?? "");
    // A container that only this schema has asked for is stored once someone adds to it.
    if (!old) return !group.hasNewRows && group.inherited === undefined;
    return !hasId(frame) || group.id === old.id;
  };
  return sameJson(before, after) && groups.every(keepsId);
}

function merge(vocabulary: Vocabulary, versions: Versions): Block {
  const { stored, before, after, counterparts, groups } = versions;
  const frames = after.frames.map((frame, depth): Frame => {
    const old = counterparts[depth] ?? {};
    const id = hasId(frame) ? (groups[depth]?.id ?? "") : "";
    if (!old.before || !old.stored) return { ...frame, id };
    const attributes = changed(old.stored.attributes, old.before.attributes, frame.attributes);
    const item = frame.item === old.before.item ? old.stored.item : frame.item;
    return { kind: frame.kind, id, attributes, item };
  });
  stored.frames.forEach((frame, depth) => {
    if (vocabulary.containers(frame).length === 0) frames.splice(depth, 0, frame);
  });
  const type = after.type === before.type ? stored.type : after.type;
  const attributes = changed(stored.attributes, before.attributes, after.attributes);
  const code = groups[after.frames.length];
  if (code?.id) attributes[GROUP] = code.id;
  else if (code || type !== stored.type) delete attributes[GROUP];
  return blockOf({ frames, type, attributes });
}

function changed(stored: Attributes, before: Attributes, after: Attributes): Attributes {
  const attributes = { ...stored };
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (value === undefined) delete attributes[name];
    else if (!sameJson(value, before[name])) attributes[name] = value;
  }
  return attributes;
}
