import "./workspace.css";

import { useMemo } from "react";
import { useStatus } from "syncline/react";
import { Route, Switch, useRoute } from "wouter";
import { Notice } from "../controls/notice";
import { ProjectPage } from "../project/page";
import { Alerts } from "../saves/alerts";
import { Join } from "../session/join";
import { useWorkspace, type Workspace, WorkspaceContext } from "./context";
import { Header } from "./header";
import { Home } from "./home";
import { useProjects } from "./projects";

function MissingProject() {
  const { client } = useWorkspace();
  const isKnown = useStatus(client, (it) => it.state === "synced" || it.needsAttention);
  const isOffline = useStatus(client, (it) => it.unreachable !== undefined);
  if (isOffline) return <Notice title="Offline">This project is not on this device yet.</Notice>;
  if (!isKnown) return <Notice title="Loading the project…" />;
  return <Notice title="No such project">It does not exist, or you have not been invited.</Notice>;
}

export function App({ client, me }: Workspace) {
  const workspace = useMemo(() => ({ client, me }), [client, me]);
  const projects = useProjects(client);
  const readable = projects.filter((it) => it.name !== undefined);
  const [, route] = useRoute("/:key/:view?");
  const project = readable.find((it) => it.key === route?.key);
  return (
    <WorkspaceContext value={workspace}>
      <Header projects={readable} project={project} />
      <Alerts projects={projects} />
      <main>
        <Switch>
          <Route path="/">
            <Home projects={readable} />
          </Route>
          <Route path="/join">
            <Join />
          </Route>
          <Route>
            {project ? <ProjectPage key={project.key} project={project} /> : <MissingProject />}
          </Route>
        </Switch>
      </main>
    </WorkspaceContext>
  );
}
