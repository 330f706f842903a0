import { type ReactNode, useEffect, useState } from "react";
import { useStatus } from "syncline/react";
import { PROJECTS } from "../../rules.js";
import { Notice } from "../controls/notice";
import { useWorkspace } from "./context";

/** The keys of the projects that the hub offers this person, once it has listed them. */
function useOffered(): string[] | undefined {
  const { client } = useWorkspace();
  const [offered, setOffered] = useState<string[]>();
  useEffect(() => {
    const keys = new Set<string>();
    let isListed = false;
    return client.watchRooms(PROJECTS, (change) => {
      if (change.type === "listed") isListed = true;
      else keys[change.type === "added" ? "add" : "delete"](change.name.slice(PROJECTS.length));
      if (isListed) setOffered([...keys]);
    });
  }, [client]);
  return offered;
}

interface Props {
  /** Without one, it stands for all projects. */
  projectKey?: string;
  /** What to show once the hub has said that there is nothing to wait for. */
  children: ReactNode;
}

/** Stands in for a project that is not on this device, which need not mean that there is none. */
export function Missing({ projectKey, children }: Props) {
  const { client } = useWorkspace();
  const isOffline = useStatus(client, (it) => Boolean(it.unreachable ?? it.unauthorized));
  const offered = useOffered();
  if (isOffline) return <Notice title="Offline">This has yet to reach this device.</Notice>;
  const isComing = offered?.some((key) => key === (projectKey ?? key)) ?? true;
  return isComing ? <Notice title="Loading…" /> : children;
}
