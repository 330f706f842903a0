// One issue in full, beside the board or the list.

import "./issue.css";

import { Trash, X } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { useCell } from "syncline/react";
import { type Issue, keysOf, mayReword, WORKFLOW } from "../../rules.js";
import { Confirm } from "../controls/dialog";
import { IconButton } from "../controls/icon-button";
import { Boundary, Notice } from "../controls/notice";
import { attempt } from "../controls/toast";
import { Time } from "../controls/wording";
import { IssueActivity } from "../history/activity";
import { IssueNumber, nameOf, Unsent } from "../issues/marks";
import { Planning } from "../issues/planning";
import { focusIssue } from "../issues/selection";
import { closeIssue } from "../project/address";
import { useProject } from "../project/context";
import { PersonName } from "../project/person";
import { Present } from "../project/presence";
import { useShortcuts } from "../workspace/shortcuts";
import { Comments } from "./comments";
import { Description } from "./description";
import { Files } from "./files";
import { Title } from "./title";
import { StrandedComment, StrandedEdits } from "./unsent";

function Delete({ issue }: { issue: Issue }) {
  const { key, actions } = useProject();
  const [isAsking, setAsking] = useState(false);
  const remove = () => {
    actions.remove(issue);
    closeIssue();
  };
  return (
    <>
      <IconButton icon={Trash} label="Delete issue" onClick={() => setAsking(true)} />
      {isAsking && (
        <Confirm
          title={`Delete ${nameOf(key, issue)}?`}
          action="Delete"
          onConfirm={() => attempt(remove)}
          onClose={() => setAsking(false)}
        >
          Its comments and files go with it. You can restore it from Activity for as long as the hub
          keeps history.
        </Confirm>
      )}
    </>
  );
}

function Details({ issue }: { issue: Issue }) {
  const { room, me, actions } = useProject();
  const [tab, setTab] = useState("Comments");
  const isEditable = mayReword(me, issue);
  return (
    <div className="details">
      <div>
        <Title issue={issue} isEditable={isEditable} />
        <p className="muted">
          Filed by <PersonName room={room} id={issue.author} /> <Time at={issue.at} />
        </p>
      </div>
      <Planning
        plan={issue}
        statuses={[issue.status, ...WORKFLOW[issue.status]]}
        onChange={(change) => attempt(() => actions.change(issue, change))}
      />
      <Boundary>
        <Description issueId={issue.id} isEditable={isEditable} />
      </Boundary>
      <Files issueId={issue.id} />
      <div className="tabs">
        {["Comments", "History"].map((name) => (
          <button key={name} type="button" aria-pressed={name === tab} onClick={() => setTab(name)}>
            {name}
          </button>
        ))}
      </div>
      {tab === "Comments" ? <Comments issueId={issue.id} /> : <IssueActivity issue={issue} />}
    </div>
  );
}

export default function IssuePanel({ id }: { id: string }) {
  const { room, me } = useProject();
  const issue = useCell<Issue>(room, keysOf(id).fields);
  const header = useRef<HTMLElement>(null);
  useEffect(() => {
    header.current?.focus();
    return () => {
      // The focus has gone with the panel, unless it was elsewhere.
      if (document.activeElement === document.body) focusIssue(id);
    };
  }, [id]);
  useShortcuts({
    close() {
      // A title is saved as the focus leaves it.
      header.current?.focus();
      closeIssue();
    },
  });
  return (
    <>
      <header ref={header} tabIndex={-1}>
        {issue && <IssueNumber issue={issue} />}
        <Unsent prefix={keysOf(id).all} />
        <span className="spacer" />
        <Present room={room} issue={id} />
        {issue && me.role === "admin" && <Delete issue={issue} />}
        <IconButton icon={X} label="Close issue" onClick={closeIssue} />
      </header>
      {issue ? (
        <Details issue={issue} />
      ) : (
        <div className="details">
          <Notice title="No such issue">
            It has been deleted, or has yet to reach this device.
          </Notice>
          <StrandedEdits issueId={id} />
          <StrandedComment issueId={id} />
        </div>
      )}
    </>
  );
}
