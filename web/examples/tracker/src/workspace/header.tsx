import { Activity, Keyboard, List, LogOut, SquareKanban, Users } from "lucide-react";
import { useState } from "react";
import { Link, useLocation, useSearch } from "wouter";
import { ROLES } from "../../rules.js";
import { Avatar } from "../controls/avatar";
import { IconButton } from "../controls/icon-button";
import { Select } from "../controls/select";
import { Present } from "../project/presence";
import { SaveStatus } from "../saves/status";
import { signOut } from "../session/session";
import { useWorkspace } from "./context";
import { Help } from "./help";
import type { Project } from "./projects";
import { useShortcuts } from "./shortcuts";

const VIEWS = [
  { path: "", name: "Board", icon: SquareKanban },
  { path: "/list", name: "List", icon: List },
  { path: "/activity", name: "Activity", icon: Activity },
  { path: "/people", name: "People", icon: Users },
];

function Views({ project }: { project: Project }) {
  const [location, navigate] = useLocation();
  const filters = new URLSearchParams(useSearch());
  filters.delete("issue");
  const base = `/${project.key}`;
  const addressOf = (path: string) => base + path + (filters.size > 0 ? `?${filters}` : "");
  useShortcuts({ switchView: () => navigate(addressOf(location === base ? "/list" : "")) });
  return (
    <nav className="views" aria-label="Views">
      {VIEWS.map(({ path, name, icon: Icon }) => (
        <Link key={path} href={addressOf(path)} aria-current={location === base + path && "page"}>
          <Icon />
          {name}
        </Link>
      ))}
    </nav>
  );
}

function Account() {
  const { me } = useWorkspace();
  return (
    <>
      <button type="button" className="icon-button" popoverTarget="account" aria-label="Account">
        <Avatar person={me} isDecorative />
      </button>
      <div id="account" className="popover stack" popover="auto">
        <p>
          <strong>{me.name}</strong>
          <br />
          <span className="muted">Role: {ROLES[me.role]}</span>
        </p>
        <button type="button" className="button" onClick={signOut}>
          <LogOut /> Sign out
        </button>
      </div>
    </>
  );
}

export function Header({ projects, project }: { projects: Project[]; project?: Project }) {
  const [, navigate] = useLocation();
  const [isHelping, setHelping] = useState(false);
  useShortcuts({ help: () => setHelping(true) });
  return (
    <header className="top">
      <Link href="/" className="brand" aria-label="All projects">
        <img src="/icon.svg" alt="" width={26} height={26} />
        {!project && "Tracker"}
      </Link>
      {project && (
        <>
          <Select
            label="Project"
            value={project.key}
            options={projects.map(({ key, name = key }) => [key, name])}
            onChange={(key) => navigate(`/${key}`)}
          />
          <Views project={project} />
        </>
      )}
      <span className="spacer" />
      {project && <Present room={project.room} />}
      <SaveStatus room={project?.room} />
      <IconButton
        className="for-keyboards"
        icon={Keyboard}
        label="Keyboard shortcuts"
        onClick={() => setHelping(true)}
      />
      <Account />
      {isHelping && <Help onClose={() => setHelping(false)} />}
    </header>
  );
}
