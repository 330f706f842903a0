// The small signs by which an issue is known wherever it is shown.

import { HardDrive } from "lucide-react";
import { useConfirmed } from "syncline/react";
import { type Issue, PRIORITIES, STATUSES, type Status } from "../../rules.js";
import { useProject } from "../project/context";

export function nameOf(projectKey: string, { number }: Issue): string {
  return number === null ? "the new issue" : `${projectKey}-${number}`;
}

export function IssueNumber({ issue }: { issue: Issue }) {
  const { key } = useProject();
  if (issue.number !== null) return <span className="number">{nameOf(key, issue)}</span>;
  return (
    <span className="number" title="The hub gives it a number once it has the issue.">
      No number yet
    </span>
  );
}

/** Shows that the hub has yet to get a change under a prefix. */
export function Unsent({ prefix }: { prefix: string }) {
  if (useConfirmed(useProject().room, prefix)) return null;
  const words = "Not on the hub yet";
  return (
    <span className="unsent" role="img" aria-label={words} title={words}>
      <HardDrive />
    </span>
  );
}

/** What is drawn inside the ring. */
const STATUS_SHAPES: Record<Status, string> = {
  backlog: "",
  todo: "",
  doing: "M8 4.5a3.5 3.5 0 0 1 0 7z",
  review: "M8 8V4.5A3.5 3.5 0 1 1 4.5 8z",
  done: "m5.3 8.2 1.9 1.9 3.5-3.9",
  canceled: "m5.8 5.8 4.4 4.4m0-4.4-4.4 4.4",
};

export function StatusIcon({ status }: { status: Status }) {
  return (
    <svg className="status" data-status={status} viewBox="0 0 16 16" role="img">
      <title>{STATUSES[status]}</title>
      <circle cx="8" cy="8" r="6.25" />
      <path d={STATUS_SHAPES[status]} />
    </svg>
  );
}

export function PriorityIcon({ priority }: { priority: number }) {
  const isUrgent = priority === PRIORITIES.length - 1;
  return (
    <svg className="priority" viewBox="0 0 16 16" role="img">
      <title>{PRIORITIES[priority]}</title>
      {isUrgent ? (
        <g className="urgent">
          <rect x="1" y="1" width="14" height="14" rx="3.5" />
          <path d="M8 4.5v4m0 2.8v.2" />
        </g>
      ) : (
        [1, 2, 3].map((bar) => (
          <rect
            key={bar}
            x={bar * 4.5 - 2.5}
            y={11 - bar * 3}
            width="3"
            height={3 + bar * 3}
            rx="1"
            opacity={bar <= priority ? 1 : 0.25}
          />
        ))
      )}
    </svg>
  );
}

export function Labels({ labels }: { labels: string[] }) {
  return (
    <span className="labels">
      {labels.map((label) => (
        <span key={label} className="label" data-label={label}>
          {label}
        </span>
      ))}
    </span>
  );
}
