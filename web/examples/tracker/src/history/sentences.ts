// Changes in words, each to follow the name of whoever has made it.

import type { ActivityEntry, Difference, Room } from "syncline";
import {
  type Attachment,
  differing,
  type Fields,
  type Issue,
  type Person,
  PRIORITIES,
  placeOf,
  STATUSES,
} from "../../rules.js";

/** `name` is what to call the issue. */
export function describeChange(room: Room, before: Fields, after: Fields, name: string): string {
  const assignee = room.get<Person>(`people/${after.assignee}`)?.name ?? after.assignee;
  const only = (one: Fields, other: Fields) =>
    one.labels.filter((label) => !other.labels.includes(label)).join(", ");
  const [added, removed] = [only(after, before), only(before, after)];
  const phrases: Record<keyof Fields, string> = {
    status: `moved ${name} to ${STATUSES[after.status]}`,
    priority: `set ${name} to ${PRIORITIES[after.priority]?.toLowerCase()}${after.priority ? " priority" : ""}`,
    assignee: after.assignee ? `assigned ${name} to ${assignee}` : `unassigned ${name}`,
    labels: [added && `labelled ${name} ${added}`, removed && `took ${removed} off ${name}`]
      .filter(Boolean)
      .join(" and "),
    title: `renamed ${name} to “${after.title}”`,
    rank: "",
  };
  const said = differing(before, after).flatMap((field) => phrases[field] || []);
  return said.join(" and ") || `reordered ${name}`;
}

function describeDifference(room: Room, difference: Difference, name: string): string {
  const { key, before, after, isCreated, isDeleted } = difference;
  switch (placeOf(key)?.part) {
    case "fields":
      if (isDeleted) return `deleted ${name}`;
      if (isCreated) return `filed ${name}`;
      if (!before || !after) return `changed ${name}`;
      return describeChange(room, before as Issue, after as Issue, name);
    case "description":
      return `edited the description of ${name}`;
    case "comments":
      return `${isCreated ? "commented" : `${isDeleted ? "deleted" : "edited"} a comment`} on ${name}`;
    case "files": {
      const file = ((after ?? before) as Attachment | undefined)?.name ?? "a file";
      return isDeleted ? `removed ${file} from ${name}` : `attached ${file} to ${name}`;
    }
    default:
      return key === "project" ? "set up the project" : "joined the project";
  }
}

/** The change that says most about a save, such as the issue that it files and not the count that it raises. */
export function mainChangeOf({ changes }: ActivityEntry): Difference | undefined {
  const partOf = ({ key }: Difference) => placeOf(key)?.part;
  return changes.find((it) => partOf(it) === "fields") ?? changes.find(partOf) ?? changes[0];
}

export function isAboutSeveral({ changes }: ActivityEntry): boolean {
  return new Set(changes.flatMap(({ key }) => placeOf(key)?.issueId ?? [])).size > 1;
}

export function describeEntry(room: Room, entry: ActivityEntry, name: string): string {
  const change = mainChangeOf(entry);
  if (!change) return "erased some history";
  // Only an admin can bring in an issue that has not been filed.
  const isBroughtIn =
    change.isCreated && change.key.endsWith("/fields") && entry.mutator !== "file";
  if (isAboutSeveral(entry)) return `${isBroughtIn ? "imported" : "changed"} several issues`;
  return isBroughtIn ? `brought in ${name}` : describeDifference(room, change, name);
}
