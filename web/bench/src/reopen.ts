// `web/reopen/`: reading a room of records back from IndexedDB, in Chromium.

import { deepStrictEqual } from "node:assert";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { chromium, type Page as Tab } from "playwright-core";
import { withHub } from "./hub.js";
import type { Entry, Page } from "./pages/page.js";
import { type Figures, race } from "./race.js";
import type { Settings } from "./settings.js";
import { bundle } from "./size.js";

const RECORDS = 10_000;
const BATCH = 100;

const entries = Array.from({ length: RECORDS }, (_, rank): Entry => {
  const title = `Task ${rank} of the plan for week ${rank % 52}`;
  return [`tasks/${rank}`, { title, isDone: rank % 3 === 0, rank, tags: [`team-${rank % 7}`] }];
});

async function serve(engines: string[]): Promise<Server> {
  const wasm = readFileSync(new URL("../../wasm/core_bg.wasm", import.meta.url));
  const files = new Map<string | undefined, [type: string, body: string | Uint8Array]>([
    ["/", ["text/html", "<!doctype html>"]],
    ["/core_bg.wasm", ["application/wasm", wasm]],
  ]);
  for (const engine of engines) {
    files.set(`/${engine}.js`, ["text/javascript", await bundle(`./dist/pages/${engine}.js`)]);
  }
  const server = createServer((request, response) => {
    const [type = "text/plain", body] = files.get(request.url) ?? [];
    const headers = { "content-type": type, "cache-control": "max-age=3600" };
    response.writeHead(body ? 200 : 404, headers).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

function fill(tab: Tab, engine: string, hub: string): Promise<void> {
  const batches = Array.from({ length: RECORDS / BATCH }, (_, at) =>
    entries.slice(at * BATCH, (at + 1) * BATCH),
  );
  return tab.evaluate(
    async ({ engine, json, hub }) => {
      const { page }: { page: Page } = await import(`/${engine}.js`);
      await page.fill(JSON.parse(json), hub);
    },
    { engine, json: JSON.stringify(batches), hub },
  );
}

async function reopen(tab: Tab, engine: string): Promise<number> {
  const { time, json } = await tab.evaluate(async (engine) => {
    const start = performance.now();
    const { page }: { page: Page } = await import(`/${engine}.js`);
    const { entries, close } = await page.reopen();
    const time = performance.now() - start;
    await close();
    return { time, json: JSON.stringify(entries) };
  }, engine);
  deepStrictEqual(new Map(JSON.parse(json)), new Map(entries), `${engine} got the wrong records`);
  return time;
}

/** With `reloads`, each round starts in a page that has yet to load the library. */
export async function raceReopening(reloads: boolean, settings: Settings): Promise<Figures> {
  const engines = settings.engines.filter((engine) => engine === "syncline" || engine === "yjs");
  const folder = mkdtempSync(join(settings.scratch, "reopen-"));
  // A profile that is not persistent would keep IndexedDB in memory.
  const browser = await chromium.launchPersistentContext(join(folder, "profile"), {
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu"],
  });
  let server: Server | undefined;
  try {
    server = await serve(engines);
    const contenders = [];
    for (const engine of engines) {
      const tab = await browser.newPage();
      await tab.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
      await withHub(join(folder, "hub"), (hub) => fill(tab, engine, hub));
      const round = async () => {
        if (reloads) await tab.reload();
        return reopen(tab, engine);
      };
      contenders.push({ engine, round });
    }
    return await race(contenders, settings.rounds);
  } finally {
    await browser.close();
    server?.close();
  }
}
