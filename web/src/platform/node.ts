// In Node, a client has a folder to itself.

import { readFile } from "node:fs/promises";
import { WebSocket as NodeSocket } from "ws";
import init from "../../wasm/core.js";
import { codec } from "../codec.js";
import { DirectSession } from "../direct.js";
import type { OpenSession } from "../session.js";
import { openFolder } from "../store/folder.js";

export { deleteFolder as deleteStore } from "../store/folder.js";

let loading: Promise<unknown> | undefined;

function connect(url: string): WebSocket {
  // `closeTimeout` keeps a hub that has gone silent from holding the process.
  const options = { perMessageDeflate: false, closeTimeout: 250 };
  return new NodeSocket(url, options) as unknown as WebSocket;
}

export const openSession: OpenSession = async (settings, listener) => {
  loading ??= init({
    module_or_path: readFile(new URL("../../wasm/core_bg.wasm", import.meta.url)),
  });
  await loading;
  return DirectSession.open(settings, await openFolder(settings.store, codec), listener, connect);
};
