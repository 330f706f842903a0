import { useDraggable, useDroppable } from "@dnd-kit/core";
import { memo } from "react";
import { type Issue, keysOf, mayPlan } from "../../rules.js";
import { openIssue } from "../project/address";
import { useProject } from "../project/context";
import { PersonAvatar } from "../project/person";
import { IssueNumber, Labels, PriorityIcon, Unsent } from "./marks";

export const CardFace = memo(function CardFace({ issue }: { issue: Issue }) {
  const { room } = useProject();
  return (
    <>
      <span className="line">
        <IssueNumber issue={issue} />
        <Unsent prefix={keysOf(issue.id).all} />
        <span className="spacer" />
        {issue.assignee && <PersonAvatar room={room} id={issue.assignee} />}
      </span>
      <span className="title">{issue.title}</span>
      <span className="line">
        <PriorityIcon priority={issue.priority} />
        <Labels labels={issue.labels} />
      </span>
    </>
  );
});

/** It can be dragged, and another can be dropped above it. */
export const Card = memo(function Card({ issue }: { issue: Issue }) {
  const { me } = useProject();
  const drag = useDraggable({ id: issue.id, data: { issue }, disabled: !mayPlan(me) });
  const drop = useDroppable({ id: issue.id, data: { status: issue.status, below: issue } });
  return (
    <div ref={drop.setNodeRef} className="slot" data-over={drop.isOver}>
      <button
        ref={drag.setNodeRef}
        type="button"
        className="card"
        data-issue={issue.id}
        data-dragged={drag.isDragging}
        onClick={() => openIssue(issue.id)}
        {...drag.listeners}
      >
        <CardFace issue={issue} />
      </button>
    </div>
  );
});
