// The keyboard among issues, on the board and in the list. The selected issue is the focused one.

import { useState } from "react";
import { flushSync } from "react-dom";
import type { Fields, Issue } from "../../rules.js";
import { attempt } from "../controls/toast";
import { useProject } from "../project/context";
import { useShortcuts } from "../workspace/shortcuts";
import { COLUMNS } from "./search";

export function focusIssue(id: string): void {
  document.querySelector<HTMLElement>(`[data-issue="${CSS.escape(id)}"]`)?.focus();
}

/** A rank that puts an issue at an index among others. */
export function rankAt(others: Issue[], index: number): number {
  const [above, below] = [others[index - 1]?.rank, others[index]?.rank];
  if (above === undefined) return (below ?? 0) - 0.5;
  return below === undefined ? above + 0.5 : (above + below) / 2;
}

/** `lanes` are the board's columns, or the list as the only one. It gives the id of the issue to keep in the page. */
export function useSelection(lanes: Issue[][]): string | undefined {
  const { me, actions } = useProject();
  const [selectedId, setSelectedId] = useState<string>();
  const isBoard = lanes.length > 1;

  function select(issue: Issue | undefined) {
    if (!issue) return;
    flushSync(() => setSelectedId(issue.id));
    focusIssue(issue.id);
  }

  function focused() {
    const id = document.activeElement?.getAttribute("data-issue");
    for (const [lane, issues] of lanes.entries()) {
      const index = issues.findIndex((issue) => issue.id === id);
      if (index >= 0) return { issue: issues[index] as Issue, issues, lane, index };
    }
    return undefined;
  }

  const step = (by: number) => () => {
    const at = focused();
    select(at ? at.issues[at.index + by] : lanes.flat()[0]);
  };

  const cross = (by: number) => () => {
    const { lane, index } = focused() ?? { lane: -1, index: 0 };
    const beyond = by > 0 ? lanes.slice(lane + 1) : lanes.slice(0, lane).reverse();
    const issues = beyond.find((it) => it.length > 0);
    select(issues?.[index] ?? issues?.at(-1));
  };

  type At = NonNullable<ReturnType<typeof focused>>;
  const change = (to: (at: At, key: string) => Partial<Fields>) => (key: string) =>
    attempt(() => {
      const at = focused();
      if (!at) return;
      actions.change(at.issue, to(at, key));
      select(at.issue);
    });

  const advance = (by: number) =>
    change(({ issue, lane }) => {
      const status = COLUMNS[COLUMNS.indexOf(issue.status) + by];
      if (!status) return {};
      return isBoard ? { status, rank: rankAt(lanes[lane + by] ?? [], 0) } : { status };
    });

  const reorder = (by: number) =>
    change(({ issues, index }) =>
      isBoard && issues[index + by] ? { rank: rankAt(issues.toSpliced(index, 1), index + by) } : {},
    );

  useShortcuts({
    down: step(1),
    up: step(-1),
    left: cross(-1),
    right: cross(1),
    moveLeft: advance(-1),
    moveRight: advance(1),
    moveUp: reorder(-1),
    moveDown: reorder(1),
    take: change(({ issue }) => ({ assignee: issue.assignee === me.id ? null : me.id })),
    prioritize: change((_, key) => ({ priority: Number(key) })),
  });
  return selectedId;
}
