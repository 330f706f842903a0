// The library keeps each save that the hub hands back as a draft. This says what the person meant by it.

import type { Draft, Edit, Reason } from "syncline";
import {
  type Attachment,
  type Change,
  type Comment,
  type Filing,
  type Issue,
  keysOf,
  placeOf,
} from "../../rules.js";
import { describeChange } from "../history/sentences";
import { nameOf } from "../issues/marks";
import type { Project } from "../workspace/projects";
import { typedText } from "./typed-text";

interface Intent {
  /** To follow "You". */
  did: string;
  /** What the person has written or attached, which must not be lost. */
  text?: string;
  file?: Attachment;
  /** If it has lost to someone else's change: the same without regard to that. */
  insisting?: Change;
}

export interface Refusal extends Intent {
  project: Project;
  /** One, or every keystroke in a description. */
  drafts: [Draft, ...Draft[]];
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
  return call.mutator === "remove" ? String(call.arguments) : (call.arguments as { id: string }).id;
}

function intentOfCall(
  { room }: Project,
  call: NonNullable<Draft["call"]>,
  reason: Reason,
  issue: Issue | undefined,
  name: string,
): Intent {
  if (call.mutator === "remove") return { did: `deleted ${name}` };
  if (call.mutator === "file") {
    const { title, description } = call.arguments as Filing;
    return { did: "filed an issue", text: `${title}\n${description}`.trim() };
  }
  const { id, to, from } = call.arguments as Change;
  if (!issue) return { did: `changed ${name}`, text: to.title };
  const insisting = from && reason.refusal === "conflicted" ? { id, to } : undefined;
  return { did: describeChange(room, issue, { ...issue, ...to }, name), text: to.title, insisting };
}

function intentOfEdits(edits: Edit[], name: string): Intent {
  const [key, value] = [edits[0]?.key ?? "", edits[0]?.value];
  switch (placeOf(key)?.part) {
    case "description":
      return { did: `edited the description of ${name}`, text: typedText(edits) };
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
  const groups = Map.groupBy(project.drafts, ({ id, call, edits: [edit] }) =>
    !call && edit && placeOf(edit.key)?.part === "description" ? edit.key : id,
  );
  return [...groups.values()].map((group) => {
    const drafts = group as Refusal["drafts"];
    const [first] = drafts;
    const issue = project.room.peek<Issue>(keysOf(issueIdOf(first) ?? "").fields);
    const name = issue ? nameOf(project.key, issue) : "an issue";
    const intent = first.call
      ? intentOfCall(project, first.call, first.reason, issue, name)
      : intentOfEdits(
          drafts.flatMap((draft) => draft.edits),
          name,
        );
    return {
      ...intent,
      project,
      drafts,
      issue,
      reason: REASONS[first.reason.code] ?? first.reason.detail,
    };
  });
}
