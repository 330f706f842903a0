import { BlobHasher, fold } from "../wasm/core.js";
import type { Codec } from "./store/store.js";

/** It works once the core is loaded. */
export const codec: Codec = { fold, hasher: () => new BlobHasher() };
