import { Plus } from "lucide-react";
import { useState } from "react";
import { useQuery } from "syncline/react";
import { Link } from "wouter";
import { colorOf } from "../controls/avatar";
import { Notice } from "../controls/notice";
import { counted } from "../controls/wording";
import { COLUMNS } from "../issues/search";
import { useWorkspace } from "./context";
import { Missing } from "./missing";
import { NewProject } from "./new-project";
import type { Project } from "./projects";

function ProjectCard({ project: { key, name, room } }: { project: Project }) {
  const { groups } = useQuery(room, { keys: "issues/*/fields", groupBy: "status", limit: 0 });
  const counts = COLUMNS.map((status) => ({
    status,
    count: groups.find(({ value }) => value === status)?.count ?? 0,
  }));
  const open = counts.reduce((sum, it) => sum + (it.status === "done" ? 0 : it.count), 0);
  return (
    <Link href={`/${key}`} className="project-card">
      <span className="project-key" style={{ background: colorOf(key) }}>
        {key}
      </span>
      <h2>{name}</h2>
      <span className="muted">{counted(open, "open issue")}</span>
      <span className="progress">
        {counts.map(({ status, count }) => (
          <i key={status} data-status={status} style={{ flexGrow: count }} />
        ))}
      </span>
    </Link>
  );
}

export function Home({ projects }: { projects: Project[] }) {
  const { me } = useWorkspace();
  const [isAdding, setAdding] = useState(false);
  return (
    <div className="page">
      <title>Tracker</title>
      <header>
        <h1>Projects</h1>
        {me.role === "admin" && (
          <button type="button" className="button" onClick={() => setAdding(true)}>
            <Plus /> New project
          </button>
        )}
      </header>
      <div className="project-cards">
        {projects.map((project) => (
          <ProjectCard key={project.key} project={project} />
        ))}
      </div>
      {projects.length === 0 && (
        <Missing>
          <Notice title="No projects">
            {me.role === "admin" ? "Add the first one." : "Ask an admin to invite you to one."}
          </Notice>
        </Missing>
      )}
      {isAdding && <NewProject onClose={() => setAdding(false)} />}
    </div>
  );
}
