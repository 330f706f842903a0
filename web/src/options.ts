import { checkOptions, checkText, invalid } from "./errors.js";
import { checkMutators } from "./predictions.js";
import type { TokenNeed } from "./records.js";
import type { Mutators } from "./rules/index.js";

/** Gets a token. It is called only while the hub is in reach. */
export type TokenProvider = (need: TokenNeed) => string | Promise<string>;

export interface ClientOptions {
  /** The name of an IndexedDB database in a browser, and a folder in Node. */
  store: string;
  /** A `ws:` or `wss:` URL, or those of several hubs that share a store. Without one, saves stay queued. */
  hub?: string | readonly string[];
  token?: string | TokenProvider;
  /** Those of the hub's rules. They predict each call, and again whenever a cell that it has read changes. */
  mutators?: Mutators;
  /** In place of the default limits, which the manual lists. */
  limits?: Partial<Record<Limit, number>>;
  /** In place of the default deadlines, in milliseconds. */
  timing?: Partial<Record<Deadline, number>>;
}

type Limit =
  | "saveBytes"
  | "queueBytes"
  | "roomBytes"
  | "keptBytes"
  | "activityBytes"
  | "watchBytes"
  | "blobBytes"
  | "roomBlobBytes"
  | "presenceBytes"
  | "adoptingRooms"
  | "adoptedRooms";

type Deadline =
  "heartbeat" | "silence" | "request" | "firstRetry" | "longestRetry" | "renewal" | "blobGrace";

/** The options, checked. */
export interface Settings extends Pick<ClientOptions, "store" | "limits" | "timing"> {
  hubs: string[];
  mutators: Mutators;
  token?: string;
  provider?: TokenProvider;
}

export function settingsOf(options: ClientOptions): Settings {
  checkOptions(options ?? {}, ["store", "hub", "token", "mutators", "limits", "timing"]);
  const { store, hub = [], token, limits, timing } = options ?? {};
  if (checkText("store", store) === "") throw invalid("store must not be empty");
  const urls = [hub].flat().map(parseHub);
  const settings = {
    store,
    limits,
    timing,
    hubs: urls.map(String),
    mutators: checkMutators(options.mutators),
  };
  if (typeof token === "function") return { ...settings, provider: token };
  const inUrl = urls.map((url) => url.searchParams.get("token")).find(Boolean);
  return { ...settings, token: token ?? inUrl ?? undefined };
}

function parseHub(hub: string): URL {
  // The URL is not quoted, since it may hold a token.
  const url = URL.canParse(hub) ? new URL(hub) : undefined;
  if (url?.protocol !== "ws:" && url?.protocol !== "wss:") {
    throw invalid("hub must be a URL that starts with ws:// or wss://");
  }
  return url;
}
