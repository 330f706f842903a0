// The folder, as an app meets it: through `Client`, with the real core and a real hub.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { open as openFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Client } from "syncline";
import { defer, openClient, scratch, seeded, startHub } from "./support/hub.js";

const WRITER = fileURLToPath(new URL("support/store-writer.js", import.meta.url));

function copyOfSample(t) {
  const store = scratch(t);
  fs.cpSync(new URL("samples/v1", import.meta.url), store, { recursive: true });
  return store;
}

function filesOf(folder) {
  const paths = fs.readdirSync(folder, { recursive: true }).sort();
  const isFile = (path) => fs.statSync(join(folder, path)).isFile();
  return paths.map((path) => [path, isFile(path) && fs.readFileSync(join(folder, path))]);
}

/** Kills a writer once it has stored `count` saves, and gives all that it had said were stored. */
async function killWriter(t, args, count, turns) {
  const child = spawn(process.execPath, [WRITER, ...args], { stdio: ["pipe", "pipe", "inherit"] });
  defer(t, () => child.kill("SIGKILL"));
  const [stored, exited] = [[], once(child, "exit")];
  for await (const line of createInterface(child.stdout)) {
    if (line !== "opening") stored.push(line);
    if (stored.length < count || child.killed) continue;
    // This moves the kill off the end of a commit.
    for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
    child.kill("SIGKILL");
  }
  assert.deepEqual(await exited, [null, "SIGKILL"]);
  return stored;
}

test("a process that is killed at any moment loses no stored save, and doubles none", async (t) => {
  const [hub, store, random] = [await startHub(t), scratch(t), seeded(3)];
  const stored = [];
  for (let round = 0; round < 10; round++) {
    // Some rounds are offline, and some die as they open.
    const args = [store, `${round}`, ...(round % 4 === 1 ? [] : [hub.url])];
    const [count, turns] = round % 5 === 4 ? [0, random(40_000)] : [1 + random(50), random(2000)];
    stored.push(...(await killWriter(t, args, count, turns)));
  }
  const room = await (await openClient(t, { store, hub: hub.url })).room("r");
  const before = room.get("log");
  await room.sync();
  const kept = room.get("log").trim().split(" ");
  assert.deepEqual([room.get("log"), room.drafts()], [before, []]);
  assert.deepEqual([new Set(kept).size, room.get("count")], [kept.length, kept.length]);
  assert.deepEqual(
    kept.filter((name) => stored.includes(name)),
    stored,
  );
  const other = await (await openClient(t, { hub: hub.url })).room("r");
  await other.sync();
  assert.deepEqual([other.entries(), other.epoch], [room.entries(), kept.length]);
});

test("a save is stored only after a sync, and a full disk shows until there is space", async (t) => {
  const [hub, store] = [await startHub(t), scratch(t)];
  const client = await openClient(t, { store, hub: hub.url });
  const room = await client.room("r");
  await room.sync();
  assert.deepEqual(client.status().storage, { persistent: true });
  const file = await openFile(WRITER);
  await file.close();
  const full = t.mock.method(file.constructor.prototype, "datasync", async () => {
    throw Object.assign(new Error("no space left"), { code: "ENOSPC" });
  });
  const save = room.edit((tx) => tx.add("count", 1));
  await assert.rejects(save.stored(), { code: "storage", message: /no space/ });
  const { storage, needsAttention } = client.status();
  assert.deepEqual([storage.problem, needsAttention, room.get("count")], ["full", true, 1]);
  full.mock.restore();
  await client.waitFor(({ needsAttention }) => !needsAttention);
  assert.deepEqual(await save.outcome(), { status: "accepted", epoch: 1 });
  await client.close();
  assert.equal((await (await openClient(t, { store })).room("r")).get("count"), 1);
});

test("a folder that is deleted shows as evicted, and closing says what is lost", async (t) => {
  const store = scratch(t);
  const client = await Client.open({ store });
  const room = await client.room("r");
  fs.rmSync(store, { recursive: true });
  await assert.rejects(room.edit((tx) => tx.add("count", 1)).stored(), { code: "storage" });
  assert.equal(client.status().storage.problem, "evicted");
  await assert.rejects(client.close(), { code: "storage" });
});

test("a folder of format 1 opens with its cells, queue, draft and blob, and goes on", async (t) => {
  const store = copyOfSample(t);
  const client = await openClient(t, { store });
  assert.deepEqual(await client.heldRooms(), ["team/notes", "unsent"]);
  const room = await client.room("team/notes");
  assert.deepEqual(
    ["title", "body", "likes", "board"].map((key) => room.get(key)),
    ["Plan", "Hello 😀!", 3, { todo: ["Fix"] }],
  );
  assert.equal(room.html("notes"), "<p><strong>Buy</strong> tea</p>");
  assert.equal(await (await room.blobs.get(room.get("file"))).text(), "The attachment");
  assert.deepEqual([room.epoch, client.status().pending], [1, 3]);
  const [{ reason, edits }, ...others] = room.drafts();
  assert.deepEqual([reason.refusal, edits[0].value, others], ["conflicted", "Other", []]);
  room.edit((tx) => tx.text("body").push("?"));
  await client.close();
  const again = await openClient(t, { store });
  assert.equal((await again.room("team/notes")).get("body"), "Hello 😀!?");
  assert.equal((await again.room("unsent")).get("visits"), 5);
});

test("a folder of a newer format is refused by name, and left as it is", async (t) => {
  const store = copyOfSample(t);
  const journal = join(store, "replica.journal");
  fs.writeFileSync(journal, fs.readFileSync(journal).fill(2, 16, 17));
  // An opening would clear these away.
  fs.writeFileSync(`${journal}.next`, "unfinished");
  fs.mkdirSync(join(store, "blobs", "incoming"), { recursive: true });
  const before = filesOf(store);
  await assert.rejects(Client.open({ store }), { code: "outdated", message: /has format 2/ });
  assert.deepEqual(filesOf(store), before);
});
