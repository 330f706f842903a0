// The steps that have led to a document. A plugin's view is given states, and not transactions.

import type { Node } from "prosemirror-model";
import type { Transaction } from "prosemirror-state";
import type { StepMap } from "prosemirror-transform";

export interface Trail {
  start: Node;
  maps: StepMap[];
  /** A paste, a cut or a drop, which is undone by itself however soon it follows typing. */
  standsAlone: boolean;
}

const trails = new WeakMap<Node, Trail>();

export function extendTrail(tr: Transaction): void {
  const before = trails.get(tr.before);
  trails.set(tr.doc, {
    start: before?.start ?? tr.before,
    maps: [...(before?.maps ?? []), ...tr.mapping.maps],
    standsAlone: before?.standsAlone === true || tr.getMeta("uiEvent") !== undefined,
  });
}

export function trailTo(doc: Node): Trail | undefined {
  return trails.get(doc);
}

/** The next trail starts at this document. */
export function endTrail(doc: Node): void {
  trails.delete(doc);
}
