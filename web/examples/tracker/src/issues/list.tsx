import { memo } from "react";
import { useSearchParams } from "wouter";
import { type Issue, keysOf } from "../../rules.js";
import { Notice } from "../controls/notice";
import { counted } from "../controls/wording";
import { openIssue } from "../project/address";
import { useProject } from "../project/context";
import { PersonAvatar } from "../project/person";
import { Lane } from "./lane";
import { IssueNumber, Labels, PriorityIcon, StatusIcon, Unsent } from "./marks";
import { OPEN_STATUSES, useFilters, useIssues } from "./search";
import { useSelection } from "./selection";

const ROW_PIXELS = 44;

export const ORDERS = {
  "": { name: "Newest first", fields: ["-at"] },
  oldest: { name: "Oldest first", fields: ["at"] },
  urgent: { name: "Most urgent first", fields: ["-priority", "rank"] },
};

const IssueRow = memo(function IssueRow({ issue }: { issue: Issue }) {
  const { room } = useProject();
  return (
    <button type="button" className="row" data-issue={issue.id} onClick={() => openIssue(issue.id)}>
      <PriorityIcon priority={issue.priority} />
      <IssueNumber issue={issue} />
      <StatusIcon status={issue.status} />
      <span className="title">{issue.title}</span>
      <Unsent prefix={keysOf(issue.id).all} />
      <Labels labels={issue.labels} />
      <span className="assignee">
        {issue.assignee && <PersonAvatar room={room} id={issue.assignee} />}
      </span>
    </button>
  );
});

export function List() {
  const { status, order } = Object.fromEntries(useSearchParams()[0]);
  const statuses = status && { status: { in: status === "open" ? OPEN_STATUSES : [status] } };
  const { fields } = Object.entries(ORDERS).find(([name]) => name === order)?.[1] ?? ORDERS[""];
  const found = useIssues({ ...statuses, ...useFilters() }, fields);
  const selectedId = useSelection([found.rows.map((row) => row.value)]);
  return (
    <div className="list">
      <p className="count" role="status">
        {(found.isEmpty || found.count > 0) && counted(found.count, "issue")}
      </p>
      {found.isEmpty && <Notice title="No issues">Change the filters, or file a new issue.</Notice>}
      <Lane label="Issues" found={found} rowPixels={ROW_PIXELS} selectedId={selectedId}>
        {(issue) => <IssueRow issue={issue} />}
      </Lane>
    </div>
  );
}
