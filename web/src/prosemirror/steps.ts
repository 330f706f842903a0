// Small steps from one document to another, so that other plugins keep their positions.

import { Fragment, type Node, Slice } from "prosemirror-model";
import { ReplaceStep, type Transform } from "prosemirror-transform";

/** The editor has its own copy of each node that was typed in. They are compared only once. */
const twins = new WeakMap<Node, Node>();

function isSame(shown: Node | undefined, wanted: Node | undefined): boolean {
  if (!shown || !wanted) return false;
  if (shown === wanted || twins.get(shown) === wanted) return true;
  const isEqual = shown.eq(wanted);
  if (isEqual) twins.set(shown, wanted);
  return isEqual;
}

/** Adds the steps after which the content is that of `doc`. */
export function stepTo(tr: Transform, doc: Node): void {
  try {
    stepChildren(tr, 0, tr.doc.children, doc.children);
  } catch {
    // The schema has refused a state between two steps.
    tr.step(new ReplaceStep(0, tr.doc.content.size, new Slice(doc.content, 0, 0)));
  }
}

/** Goes from left to right, so all that is before `start` is as wanted already. */
function stepChildren(
  tr: Transform,
  start: number,
  old: readonly Node[],
  now: readonly Node[],
): void {
  let [pos, from, to] = [start, 0, 0];
  let [oldEnd, newEnd] = [old.length, now.length];
  while (from < oldEnd && to < newEnd && isSame(old[from], now[to])) {
    pos += (now[to++] as Node).nodeSize;
    from += 1;
  }
  while (from < oldEnd && to < newEnd && isSame(old[oldEnd - 1], now[newEnd - 1])) {
    oldEnd -= 1;
    newEnd -= 1;
  }
  const placeOf = finderIn(now, to, newEnd);
  for (let index = from; index <= oldEnd; index += 1) {
    const place = index === oldEnd ? newEnd : placeOf(old[index] as Node);
    if (place === undefined || place < to) continue;
    stepRun(tr, pos, old.slice(from, index), now.slice(to, place));
    for (; to <= place; to += 1) pos += now[to]?.nodeSize ?? 0;
    from = index + 1;
  }
}

/** Finds a node in a range of others: itself, its twin, or the only one that equals it. */
function finderIn(nodes: readonly Node[], from: number, to: number) {
  const places = new Map<Node | string, number | undefined>();
  const outline = (node: Node) => `${node.type.name} ${node.textContent}`;
  nodes.slice(from, to).forEach((node, offset) => {
    const key = outline(node);
    places.set(node, from + offset).set(key, places.has(key) ? undefined : from + offset);
  });
  return (node: Node): number | undefined => {
    const place =
      places.get(node) ?? places.get(twins.get(node) ?? node) ?? places.get(outline(node));
    return place !== undefined && isSame(node, nodes[place]) ? place : undefined;
  };
}

function stepRun(tr: Transform, start: number, old: readonly Node[], now: readonly Node[]): void {
  if (old.length !== now.length) {
    replace(tr, start, Fragment.from(old), Fragment.from(now));
    return;
  }
  let pos = start;
  now.forEach((wanted, index) => {
    stepNode(tr, pos, old[index] as Node, wanted);
    pos += wanted.nodeSize;
  });
}

function stepNode(tr: Transform, pos: number, shown: Node, wanted: Node): void {
  if (isSame(shown, wanted)) return;
  if (!shown.sameMarkup(wanted)) {
    if (shown.childCount === 0 || !wanted.type.validContent(shown.content)) {
      replace(tr, pos, Fragment.from(shown), Fragment.from(wanted));
      return;
    }
    tr.setNodeMarkup(pos, wanted.type, wanted.attrs, wanted.marks);
  }
  if (!shown.inlineContent) {
    stepChildren(tr, pos + 1, shown.children, wanted.children);
    return;
  }
  if (shown.nodeSize === wanted.nodeSize && shown.textContent === wanted.textContent) {
    stepMarks(tr, pos + 1, shown.content, wanted.content);
  }
  replace(tr, pos + 1, (tr.doc.nodeAt(pos) as Node).content, wanted.content);
}

/** Marks that overlap keep the order in which they are added, so all are added afresh. */
function stepMarks(tr: Transform, pos: number, old: Fragment, now: Fragment): void {
  const [start, end] = [old.findDiffStart(now), old.findDiffEnd(now)?.b];
  if (start === null || end === undefined) return;
  tr.removeMark(pos + start, pos + end);
  now.cut(start, end).forEach((node, offset) => {
    const from = pos + start + offset;
    for (const mark of node.marks) tr.addMark(from, from + node.nodeSize, mark);
  });
}

function replace(tr: Transform, pos: number, old: Fragment, now: Fragment): void {
  const start = old.findDiffStart(now);
  const end = start === null ? null : old.findDiffEnd(now);
  if (start === null || !end) return;
  const overlap = Math.max(start - Math.min(end.a, end.b), 0);
  const slice = tr.doc.copy(now).slice(start, end.b + overlap);
  if (tr.maybeStep(new ReplaceStep(pos + start, pos + end.a + overlap, slice)).failed) {
    tr.step(new ReplaceStep(pos, pos + old.size, new Slice(now, 0, 0)));
  }
}
