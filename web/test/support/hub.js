// A real hub on loopback, and scratch folders, which end with the test.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Client } from "syncline";

const built = (name) => fileURLToPath(new URL(`../../../target/debug/${name}`, import.meta.url));
export const binary = process.env.SYNCLINE_BIN ?? built("syncline");

const cleanups = new WeakMap();

/** Runs `cleanup` after the test, before those that were deferred earlier. */
export function defer(t, cleanup) {
  if (!cleanups.has(t)) {
    cleanups.set(t, []);
    t.after(async () => {
      for (const run of cleanups.get(t).reverse()) await run();
    });
  }
  cleanups.get(t).push(cleanup);
}

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "syncline-"));
  defer(t, () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function syncline(...args) {
  return execFileSync(binary, args, { encoding: "utf8", stdio: "pipe" }).trim();
}

/**
 * With `keys`, it checks tokens. `stop` kills it, and `start` brings it back on the same port.
 * With `rules`, it is the example `rules_hub`.
 */
export async function startHub(t, { keys = false, rules = false, flags = [] } = {}) {
  const folder = scratch(t);
  const keyFile = join(folder, "keys.json");
  if (keys) syncline("keygen", keyFile);
  let child;
  const hub = {
    url: undefined,
    store: join(folder, "hub"),
    async start() {
      const listen = hub.url ? new URL(hub.url).host : "127.0.0.1:0";
      const args = ["serve", "--listen", listen, "--store", hub.store, ...flags];
      const command = rules
        ? [built("examples/rules_hub"), [hub.store]]
        : [binary, keys ? [...args, "--keys", keyFile] : args];
      child = spawn(...command, { stdio: ["ignore", "pipe", "ignore"] });
      for await (const line of createInterface(child.stdout)) {
        hub.url = line.replace("listening on ", "");
        return;
      }
      throw new Error("the hub did not start");
    },
    async stop() {
      if (child.exitCode === null && child.signalCode === null && child.kill("SIGKILL")) {
        await once(child, "exit");
      }
    },
    /** `rights` are flags of `syncline token`, such as "--read", "*". */
    token: (subject, ...rights) =>
      syncline("token", "--keys", keyFile, "--subject", subject, ...rights),
    /** What the Rust client sees of a room. */
    dump: (room, ...flags) =>
      JSON.parse(syncline("--replica", scratch(t), "--hub", hub.url, ...flags, "dump", room)),
  };
  await hub.start();
  defer(t, hub.stop);
  return hub;
}

/** A client in Node, in a new folder unless `store` is given. */
export async function openClient(t, options = {}) {
  const client = await Client.open({ store: options.store ?? scratch(t), ...options });
  defer(t, () => client.close());
  return client;
}

/** A seeded source of whole numbers below a bound. */
export function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1) >>> 0;
  return (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
}
