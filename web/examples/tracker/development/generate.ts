// Any number of made-up issues, the same each time, for trying the tracker at size.

import type { Transaction } from "syncline";
import { ID_LENGTH, type Issue, keysOf, LABELS, PRIORITIES, type Status } from "../rules.js";

const VERBS = [
  "Fix",
  "Speed up",
  "Redesign",
  "Document",
  "Test",
  "Simplify",
  "Translate",
  "Monitor",
];
const THINGS = [
  "search",
  "checkout",
  "the invoice export",
  "sign-in",
  "notifications",
  "the dashboard",
  "file uploads",
  "the audit log",
  "billing",
  "onboarding",
  "the calendar",
];
const WHERE = [
  "on phones",
  "for large teams",
  "on slow networks",
  "in the dark theme",
  "after an import",
  "for new customers",
  "in the admin area",
];
const STATUSES: Status[] = [
  "backlog",
  "backlog",
  "todo",
  "doing",
  "review",
  "done",
  "done",
  "done",
];
const TEAM = ["admin", "member", "reviewer"];
const FIRST_FILED = Date.UTC(2024, 0);
const MINUTE = 60_000;

/** Writes the issue with a number. One in five has a description, and one in ten a comment. */
export function generateIssue(tx: Transaction, number: number): void {
  let state = Math.imul(number, 0x9e3779b1);
  const pick = <T>(choices: readonly T[]) => {
    state = Math.imul(state ^ (state >>> 15), 0x85ebca6b) + 1;
    return choices[(state >>> 8) % choices.length] as T;
  };
  const signed = { author: pick(TEAM), at: FIRST_FILED + number * MINUTE };
  const issue: Issue = {
    status: pick(STATUSES),
    rank: -number,
    priority: pick([...PRIORITIES.keys()]),
    assignee: pick([...TEAM, null]),
    labels: [pick(LABELS)],
    title: `${pick(VERBS)} ${pick(THINGS)} ${pick(WHERE)}`,
    number,
    id: String(number).padStart(ID_LENGTH, "0"),
    ...signed,
  };
  const keys = keysOf(issue.id);
  tx.put(keys.fields, issue);
  if (number % 5 === 0) {
    tx.richText(keys.description).insert(0, `This matters most ${pick(WHERE)}.\n`);
  }
  if (number % 10 === 0) {
    tx.put(`${keys.comments}first`, { ...signed, text: `It also affects ${pick(THINGS)}.` });
  }
}
