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
  const places = new Map(now.slice(to, newEnd).map((node, index) => [node, to + index]));
  for (let index = from; index <= oldEnd; index += 1) {
    const node = old[index] as Node;
    const place =
      index === oldEnd ? newEnd : (places.get(node) ?? places.get(twins.get(node) ?? node));
    if (place === undefined || place < to) continue;
    stepRun(tr, pos, old.slice(from, index), now.slice(to, place));
    for (; to <= place; to += 1) pos += now[to]?.nodeSize ?? 0;
    from = index + 1;
  }
}

function stepRun(tr: Transform, start: number, old: readonly Node[], now: readonly Node[]): void {
  if (old.length !== now.length) {
    replace(tr, start, Fragment.from(old), Fragment.from(now));
    return;
  }
  let pos = start;
  now.forEach((wanted, index) => {
    const shown = old[index] as Node;
    if (!shown.sameMarkup(wanted)) replace(tr, pos, Fragment.from(shown), Fragment.from(wanted));
    else if (shown.inlineContent) replace(tr, pos + 1, shown.content, wanted.content);
    else if (!isSame(shown, wanted)) stepChildren(tr, pos + 1, shown.children, wanted.children);
    pos += wanted.nodeSize;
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
