// In a browser, the tabs share a database.

import init from "../../wasm/core.js";
import { codec } from "../codec.js";
import { SynclineError } from "../errors.js";
import type { OpenSession } from "../session.js";
import { openDatabase } from "../store/indexeddb.js";
import { GuestSession } from "../tabs/guest.js";

let loading: Promise<unknown> | undefined;

export const openSession: OpenSession = async (settings, listener) => {
  if (!globalThis.navigator?.locks) {
    const message = "tabs can share a store only on a secure page: use https or localhost";
    throw new SynclineError("storage", message);
  }
  loading ??= init().catch((error) => {
    loading = undefined;
    throw error;
  });
  await loading;
  return GuestSession.open(settings, await openDatabase(settings.store, codec), listener);
};
