import { lazy, Suspense, useEffect, useMemo, useState } from "react";
import type { Room } from "syncline";
import { useCell } from "syncline/react";
import { Redirect, Route, Switch, useSearchParams } from "wouter";
import { differing, type Person } from "../../rules.js";
import { Boundary } from "../controls/notice";
import { attempt } from "../controls/toast";
import { ProjectActivity } from "../history/activity";
import { Board } from "../issues/board";
import { List } from "../issues/list";
import { NewIssue } from "../issues/new-issue";
import { Toolbar } from "../issues/toolbar";
import { useWorkspace } from "../workspace/context";
import type { Project } from "../workspace/projects";
import { useShortcuts } from "../workspace/shortcuts";
import { Actions } from "./actions";
import { ProjectContext } from "./context";
import { People } from "./people";
import { useShownPresence } from "./presence";

// It has the editor, which is most of the app's code.
const IssuePanel = lazy(() => import("../issue/panel"));

/** A project lists whoever has opened it, so that others see their name and can assign them issues. */
function useIntroduction(room: Room, me: Person): void {
  const key = `people/${me.id}`;
  const listed = useCell<Person>(room, key);
  const isListed = listed !== undefined && differing(listed, me).length === 0;
  const [isTried, setTried] = useState(false);
  useEffect(() => {
    if (isListed || isTried) return;
    setTried(true);
    attempt(() => room.edit((tx) => tx.put(key, me)));
  }, [room, me, key, isListed, isTried]);
}

export function ProjectPage({ project: { key, name, room } }: { project: Project }) {
  const { me } = useWorkspace();
  const project = useMemo(
    () => ({ key, room, me, actions: new Actions(key, room, me) }),
    [key, room, me],
  );
  const issueId = useSearchParams()[0].get("issue");
  const [isFiling, setFiling] = useState(false);
  const file = () => setFiling(true);
  const { undo, redo } = project.actions;
  useShortcuts({ newIssue: file, undo, redo });
  useIntroduction(room, me);
  useShownPresence(room, me, issueId);

  return (
    <ProjectContext value={project}>
      <title>{`${name} · Tracker`}</title>
      <div className="view">
        <h1 className="unseen">{name}</h1>
        <Switch>
          <Route path="/:key">
            <Toolbar onNewIssue={file} />
            <Board />
          </Route>
          <Route path="/:key/list">
            <Toolbar onNewIssue={file} isForList />
            <List />
          </Route>
          <Route path="/:key/activity" component={ProjectActivity} />
          <Route path="/:key/people" component={People} />
          <Redirect to={`/${key}`} replace />
        </Switch>
      </div>
      {issueId && (
        <aside className="panel" aria-label="Issue">
          <Boundary key={issueId}>
            <Suspense>
              <IssuePanel id={issueId} />
            </Suspense>
          </Boundary>
        </aside>
      )}
      {isFiling && <NewIssue onClose={() => setFiling(false)} />}
    </ProjectContext>
  );
}
