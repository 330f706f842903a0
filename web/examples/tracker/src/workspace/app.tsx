import "./workspace.css";

import { useMemo } from "react";
import { Route, Switch, useRoute } from "wouter";
import { Notice } from "../controls/notice";
import { ProjectPage } from "../project/page";
import { Alerts } from "../saves/alerts";
import { Join } from "../session/join";
import { type Workspace, WorkspaceContext } from "./context";
import { Header } from "./header";
import { Home } from "./home";
import { Missing } from "./missing";
import { useProjects } from "./projects";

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
            {project ? (
              <ProjectPage key={project.key} project={project} />
            ) : (
              <Missing projectKey={route?.key ?? ""}>
                <Notice title="No such project">
                  It does not exist, or you have not been invited.
                </Notice>
              </Missing>
            )}
          </Route>
        </Switch>
      </main>
    </WorkspaceContext>
  );
}
