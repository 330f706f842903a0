// The filters in the address, as live queries. They run on the device, so they work offline.

import { useState } from "react";
import type { Query, Row } from "syncline";
import { useQuery } from "syncline/react";
import { useSearchParams } from "wouter";
import type { Issue, Status } from "../../rules.js";
import { useProject } from "../project/context";

export const OPEN_STATUSES: Status[] = ["backlog", "todo", "doing", "review"];
export const COLUMNS: Status[] = [...OPEN_STATUSES, "done"];

/** As the assignee to filter by. No id has a space. */
export const NOBODY = "no one";

export type Where = NonNullable<Query["where"]>;

export function useFilters(): Where {
  const { key } = useProject();
  const { q = "", assignee, label, priority } = Object.fromEntries(useSearchParams()[0]);
  const [, number] = new RegExp(`^(?:${key}-|#)(\\d{1,15})$`, "i").exec(q.trim()) ?? [];
  return {
    ...(assignee && { assignee: assignee === NOBODY ? null : assignee }),
    ...(label && { labels: { contains: label } }),
    ...(priority && { priority: { ge: Number(priority) || 0 } }),
    ...(number ? { number: Number(number) } : q.trim() && { title: { search: q } }),
  };
}

export interface Found {
  /** The first of them. */
  rows: readonly Row<Issue>[];
  count: number;
  /** Whether none match, as opposed to none being known yet. */
  isEmpty: boolean;
  showMore(): void;
}

const FIRST_ROWS = 60;

/** Only as many issues become objects as someone has scrolled to, however many match. */
export function useIssues(where: Where, order: string[]): Found {
  const { room } = useProject();
  const query = { keys: "issues/*/fields", where, order };
  const text = JSON.stringify(query);
  const [grown, setGrown] = useState({ text, limit: FIRST_ROWS });
  const limit = grown.text === text ? grown.limit : FIRST_ROWS;
  const { rows, count, isComplete } = useQuery<Issue>(room, { ...query, limit });
  const showMore = () => {
    if (rows.length === limit && count > limit) setGrown({ text, limit: limit * 3 });
  };
  return { rows, count, isEmpty: isComplete && count === 0, showMore };
}
