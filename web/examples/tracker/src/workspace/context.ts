import { createContext, useContext } from "react";
import type { Client } from "syncline";
import type { Person } from "../../rules.js";

export interface Workspace {
  client: Client;
  me: Person;
}

export const WorkspaceContext = createContext<Workspace | undefined>(undefined);

export function useWorkspace(): Workspace {
  const workspace = useContext(WorkspaceContext);
  if (!workspace) throw new Error("useWorkspace is for components inside the App");
  return workspace;
}
