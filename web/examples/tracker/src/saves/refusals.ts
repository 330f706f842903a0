// The library keeps each save that the hub hands back as a draft. This says what the person meant by it.

import { type Draft, type DraftGroup, groupDrafts } from "syncline";
import {
  type Attachment,
  type Change,
  type Comment,
  type Filing,
  type Issue,
  keysOf,
  placeOf,
  type Rewording,
} from "../../rules.js";
import { describeChange } from "../history/sentences";
import { nameOf } from "../issues/marks";
import type { Project } from "../workspace/projects";

interface Intent {
  /** To follow "You". */
  did: string;
  /** What the person has written or attached, which must not be lost. */
  text?: string;
  file?: Attachment;
  /** If it has lost to someone else's change: the call that replaces that one. */
  insisting?: ["change", Change] | ["reword", Rewording];
  isOfDeletedComment?: boolean;
}

export interface Refusal extends Intent {
  project: Project;
  /** One and those that build on it, or every keystroke in a description. */
  drafts: DraftGroup["drafts"];
  reason: string;
  /** The issue as it is now, if it is there. */
  issue: Issue | undefined;
}

/** The reasons that are not in the words of `rules.js`. */
const REASONS: Record<string, string> = {
  forbidden: "You do not have access to this project any more.",
  dead_generation: "The issue has been deleted.",
  dependency: "It builds on an earlier change that was refused.",
  deleted: "The project has been deleted.",
};

function issueIdOf({ call, edits: [edit] }: Draft): string | undefined {
  if (!call) return edit && placeOf(edit.key)?.issueId;
  if (call.mutator === "reword") return placeOf((call.arguments as Rewording).key)?.issueId;
  return call.mutator === "remove" ? String(call.arguments) : (call.arguments as { id: string }).id;
}

function intentOfCall(
  project: Project,
  call: NonNullable<Draft["call"]>,
  { drafts: [{ reason }], text }: DraftGroup,
  issue: Issue | undefined,
  name: string,
): Intent {
  if (call.mutator === "remove") return { did: `deleted ${name}` };
  if (call.mutator === "file") {
    const { title, description } = call.arguments as Filing;
    return { did: "filed an issue", text: [title, description, text].filter(Boolean).join("\n") };
  }
  const isLost = reason.refusal === "conflicted";
  if (call.mutator === "reword") {
    const { key, to } = call.arguments as Rewording;
    const intent = { did: `edited a comment on ${name}`, text: to };
    if (!isLost) return intent;
    const from = project.room.peek<Comment>(key)?.text;
    if (from === undefined) return { ...intent, isOfDeletedComment: true };
    return { ...intent, insisting: ["reword", { key, to, from }] };
  }
  const { id, to, from } = call.arguments as Change;
  if (!issue) return { did: `changed ${name}`, text: to.title };
  const did = describeChange(project.room, issue, { ...issue, ...to }, name);
  return { did, text: to.title, insisting: from && isLost ? ["change", { id, to }] : undefined };
}

function intentOfEdits({ drafts: [{ edits }], text }: DraftGroup, name: string): Intent {
  const [key, value] = [edits[0]?.key ?? "", edits[0]?.value];
  switch (placeOf(key)?.part) {
    case "description":
      return { did: `edited the description of ${name}`, text };
    case "comments":
      return value
        ? { did: `commented on ${name}`, text: (value as Comment).text }
        : { did: `deleted a comment on ${name}` };
    case "files":
      return value
        ? { did: `attached a file to ${name}`, file: value as Attachment }
        : { did: `removed a file from ${name}` };
    default:
      return { did: key === "project" ? "set up the project" : "joined the project" };
  }
}

export function refusalsOf(project: Project): Refusal[] {
  return groupDrafts(project.drafts).map((group) => {
    const { drafts } = group;
    const [first] = drafts;
    const issue = project.room.peek<Issue>(keysOf(issueIdOf(first) ?? "").fields);
    const name = issue ? nameOf(project.key, issue) : "an issue";
    const intent = first.call
      ? intentOfCall(project, first.call, group, issue, name)
      : intentOfEdits(group, name);
    const reason = REASONS[first.reason.code] ?? first.reason.detail;
    return { ...intent, project, drafts, issue, reason };
  });
}
