// What differs between a browser and Node.

import type { Core } from "../../wasm/core.js";
import type { Settings } from "../options.js";
import type { Session, SessionListener } from "../session.js";

/** Opens the store, and gives the way to the replica, and the core that has this client's cells. */
export type OpenSession = (settings: Settings, listener: SessionListener) => Promise<[Session, Core]>;
