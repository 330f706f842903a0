import type { Trace } from "./trace.js";

export const FAMILIES = ["typing", "remote", "joined", "load"] as const;
export type Family = (typeof FAMILIES)[number];

/** What one round has come to. Its clock stops before `close`. */
export interface Done {
  text: string;
  close?(): unknown;
}

/** One round of a case. `folder` is new and empty. */
export type Job = (folder: string) => Done | Promise<Done>;

/** Does what is not timed, once. `folder` is its own. */
export type Prepare = (trace: Trace, folder: string) => Job | Promise<Job>;

/** What an engine's module exports: for each family, the ways in which its API can do the work. */
export type Ways = Record<Family, Prepare[]>;
