import { createContext, useContext } from "react";
import type { Room } from "syncline";
import type { Person } from "../../rules.js";
import type { Actions } from "./actions";

export interface OpenProject {
  key: string;
  room: Room;
  me: Person;
  actions: Actions;
}

export const ProjectContext = createContext<OpenProject | undefined>(undefined);

export function useProject(): OpenProject {
  const project = useContext(ProjectContext);
  if (!project) throw new Error("useProject is for components inside a ProjectPage");
  return project;
}
