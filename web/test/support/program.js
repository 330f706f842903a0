// Programs that a test runs, and that end with it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { stripVTControlCharacters } from "node:util";
import { defer } from "./hub.js";

/** A loopback port that was free a moment ago, for a program that cannot pick its own. */
export async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Runs a Node script until it prints the URL of a page. `stop` ends it, and waits for that. */
export async function startSite(t, args, options) {
  const child = spawn(process.execPath, args, { stdio: ["ignore", "pipe", "inherit"], ...options });
  const exited = once(child, "exit");
  const stop = () => {
    child.kill();
    return exited;
  };
  defer(t, stop);
  for await (const line of createInterface(child.stdout)) {
    const [url] = /http:\/\/127\.0\.0\.1:\d+\//.exec(stripVTControlCharacters(line)) ?? [];
    if (!url) continue;
    setImmediate(() => child.stdout.resume());
    return { url, stop };
  }
  throw new Error(`${args.join(" ")} has ended without serving a page`);
}
