// What the tabs of one store say to each other. Records that may hold exact numbers travel as JSON.

import type { ErrorCode } from "../errors.js";
import type { StorageStatus, TokenNeed } from "../records.js";
import type { Amendment } from "../session.js";
import { FORMAT } from "../store/indexeddb.js";

export interface Failure {
  code: ErrorCode;
  message: string;
}

/** What a tab has to authorize the link with. */
export interface Credential {
  token: string | undefined;
  hasProvider: boolean;
  givenAt: number;
}

/** From a guest to the host. A guest says all of it again to each new host. */
export type Ask =
  | { type: "hello"; hubs: string[] }
  | { type: "ping" }
  | { type: "request"; id: number; request: string }
  | { type: "cancel"; id: number }
  | { type: "amend"; id: number; amendment: Amendment }
  | { type: "credential"; credential: Credential }
  | { type: "provided"; id: number; token?: string; failure?: string }
  /** `visit` names this opening of the room, and `unanswered` are its saves without an outcome. */
  | { type: "join"; room: string; visit: number; unanswered: number[]; isOpening: boolean }
  | { type: "works"; room: string; works: string }
  | { type: "leave"; room: string };

/** From the host to a guest. */
export type Tell =
  /** `taking` of this tab's saves are counted in the status, though it has not been told that they are taken. */
  | { type: "status"; status: string; problem: StorageStatus["problem"]; taking: number }
  | { type: "need"; id: number; need: TokenNeed }
  /** The host has lost a room, which is to be joined again. */
  | { type: "rejoin"; room: string }
  | { type: "pong" }
  | { type: "refusal"; failure: Failure }
  | { type: "item"; id: number; item: string }
  | { type: "answer"; id: number; answer?: string; failure?: Failure }
  | {
      type: "joined";
      room: string;
      visit: number;
      cells: Uint8Array;
      taken: string;
      report: string;
    }
  | { type: "unjoined"; room: string; visit: number; failure: Failure }
  | { type: "news"; room: string; news?: Uint8Array; taken: string }
  | { type: "report"; report: string };

/** Each host has a term, and a later one's is higher. */
export type ToHost = Ask & { term: number; tab: string };
export type ToGuest = (Tell | { type: "hosting" }) & { term: number };

/** The locks and channels of one store. Code for another format has others. */
export function namesOf(store: string) {
  const base = `syncline/${FORMAT}/${JSON.stringify(store)}`;
  return {
    /** The lock that the host holds, and the channel that it listens on. */
    host: `${base}/host`,
    /** The channel on which a host announces itself. */
    all: `${base}/all`,
    /** The lock that a tab holds while it lives, and the channel that it listens on. */
    tab: (id: string) => `${base}/tab/${id}`,
  };
}
