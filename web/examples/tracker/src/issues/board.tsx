import { useDroppable } from "@dnd-kit/core";
import { type Issue, objection, STATUSES, type Status } from "../../rules.js";
import { attempt } from "../controls/toast";
import { useProject } from "../project/context";
import { Card } from "./card";
import { Dragging, type Target } from "./dragging";
import { Lane } from "./lane";
import { StatusIcon } from "./marks";
import { type Found, useFilters, useIssues } from "./search";
import { rankAt, useSelection } from "./selection";

const CARD_PIXELS = 120;

interface Column extends Found {
  status: Status;
  issues: Issue[];
}

function useColumn(status: Status): Column {
  const found = useIssues({ status, ...useFilters() }, ["rank"]);
  return { ...found, status, issues: found.rows.map((row) => row.value) };
}

function ColumnView(props: { column: Column; selectedId?: string; dragged?: Issue }) {
  const { column, selectedId, dragged } = props;
  const { status, count, isEmpty } = column;
  const { me } = useProject();
  const { setNodeRef, isOver } = useDroppable({ id: status, data: { status } satisfies Target });
  const isBarred = dragged && objection(me, dragged, { status }) !== undefined;
  return (
    <section ref={setNodeRef} className="column" data-barred={isBarred} data-over={isOver}>
      <header>
        <StatusIcon status={status} />
        <h2>{STATUSES[status]}</h2>
        <span className="count">{(isEmpty || count > 0) && count.toLocaleString("en")}</span>
      </header>
      {isEmpty && <p className="nothing">No issues</p>}
      <Lane
        label={STATUSES[status]}
        found={column}
        rowPixels={CARD_PIXELS}
        selectedId={dragged?.id ?? selectedId}
      >
        {(issue) => <Card issue={issue} />}
      </Lane>
    </section>
  );
}

export function Board() {
  const { actions } = useProject();
  const columns = [
    useColumn("backlog"),
    useColumn("todo"),
    useColumn("doing"),
    useColumn("review"),
    useColumn("done"),
  ];
  const selectedId = useSelection(columns.map((column) => column.issues));

  function drop(issue: Issue, { status, below }: Target) {
    if (below?.id === issue.id) return;
    const { issues = [] } = columns.find((column) => column.status === status) ?? {};
    const others = issues.filter(({ id }) => id !== issue.id);
    const index = below ? others.findIndex(({ id }) => id === below.id) : others.length;
    if (issues[index]?.id === issue.id) return;
    attempt(() => actions.change(issue, { status, rank: rankAt(others, index) }));
  }

  return (
    <Dragging onDrop={drop}>
      {(dragged) => (
        <div className="board" data-dragging={dragged !== undefined}>
          {columns.map((column) => (
            <ColumnView
              key={column.status}
              column={column}
              selectedId={selectedId}
              dragged={dragged}
            />
          ))}
        </div>
      )}
    </Dragging>
  );
}
