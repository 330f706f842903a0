// In a browser, the tabs share a database.

import init from "../../wasm/core.js";
import { codec } from "../codec.js";
import { messageOf, SynclineError } from "../errors.js";
import type { OpenSession } from "../session.js";
import { openDatabase } from "../store/indexeddb.js";
import { GuestSession } from "../tabs/guest.js";

let loading: Promise<unknown> | undefined;

/** Before version 8, Vite's development server moves this code, and leaves the wasm where it was. */
function load(): Promise<unknown> {
  const home = import.meta.url.replace(/\/\.vite\/deps\/.*/, "/syncline/wasm/core_bg.wasm");
  return init().catch((error) => {
    if (home === import.meta.url) throw error;
    return init({ module_or_path: home });
  });
}

export { deleteDatabase as deleteStore } from "../store/indexeddb.js";

export const openSession: OpenSession = async (settings, listener) => {
  if (!globalThis.navigator?.locks) {
    const message = "tabs can share a store only on a secure page: use https or localhost";
    throw new SynclineError("storage", message);
  }
  loading ??= load().catch((error) => {
    loading = undefined;
    const message = `cannot load core_bg.wasm; does the server have it? ${messageOf(error)}`;
    throw new SynclineError("internal", message, { cause: error });
  });
  await loading;
  return GuestSession.open(settings, await openDatabase(settings.store, codec), listener);
};
