import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { open as openFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { openFolder } from "../dist/store/folder.js";
import { defer, scratch, seeded } from "./support/hub.js";
import {
  cellsOf,
  codec,
  contentsOf,
  nameOf,
  noise,
  streamOf,
  write,
} from "./support/store-model.js";
import { storeSuite } from "./support/store-suite.js";

const journalOf = (folder) => join(folder, "replica.journal");
const noSpace = () => Promise.reject(Object.assign(new Error("no space left"), { code: "ENOSPC" }));
const FileHandle = await openFile(process.execPath).then(async (file) => {
  await file.close();
  return file.constructor;
});

async function open(t, folder, ownCodec = codec) {
  const store = await openFolder(folder, ownCodec);
  defer(t, () => store.close());
  return store;
}

/** The file after each of three commits, and what it then holds. */
async function history(t, folder) {
  const store = await open(t, folder);
  const states = [];
  for (const count of [1, 2, 3]) {
    await store.commit([write("a", `${count}`, `x=${count}`), write("b", `${count}`, "y=0")]);
    states.push({ file: fs.readFileSync(journalOf(folder)), contents: await contentsOf(store) });
  }
  await store.close();
  return states;
}

async function assertRefused(folder, file, codes = ["storage"]) {
  fs.writeFileSync(journalOf(folder), file);
  await assert.rejects(
    openFolder(folder, codec),
    (error) => codes.includes(error.code) && error.message.includes(folder),
  );
  assert.deepEqual(fs.readFileSync(journalOf(folder)), file);
}

/** Runs a script that has `store` open. */
function startHolder(t, folder, script) {
  const url = (path) => JSON.stringify(new URL(path, import.meta.url));
  const source = `
    import { openFolder } from ${url("../dist/store/folder.js")};
    import { codec, write } from ${url("./support/store-model.js")};
    const store = await openFolder(process.argv[1], codec);
    ${script}`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", source, folder], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  defer(t, () => child.kill("SIGKILL"));
  return child;
}

for (const [name, run] of Object.entries(storeSuite)) {
  test(name, (t) => {
    const folder = join(scratch(t), "not", "there");
    return run((ownCodec) => open(t, folder, ownCodec), codec);
  });
}

test("a commit that a crash tore is dropped whole, and the journal goes on", async (t) => {
  const folder = scratch(t);
  const [, before, after] = await history(t, folder);
  const last = after.file.subarray(before.file.length);
  for (let length = 0; length <= last.length; length++) {
    const [cut, holed] = [last.subarray(0, length), Buffer.from(last).fill(0, length)];
    for (const tail of [cut, holed]) {
      fs.writeFileSync(journalOf(folder), Buffer.concat([before.file, tail]));
      const { contents } = tail.equals(last) ? after : before;
      let store = await open(t, folder);
      await store.commit([write("c", "new")]);
      await store.close();
      store = await open(t, folder);
      assert.deepEqual(await contentsOf(store), { ...contents, c: ["new"] });
      await store.close();
    }
  }
});

test("a cut into commits that had resolved is an error, and changes nothing", async (t) => {
  const folder = scratch(t);
  const { file } = (await history(t, folder)).at(-1);
  for (let length = 0; length < file.length; length++) {
    await assertRefused(folder, file.subarray(0, length));
  }
});

test("a flipped bit in any byte is an error, and changes nothing", async (t) => {
  const [folder, random] = [scratch(t), seeded(1)];
  const { file } = (await history(t, folder)).at(-1);
  for (let at = 0; at < file.length; at++) {
    const flipped = Buffer.from(file);
    flipped[at] ^= 1 << random(8);
    await assertRefused(folder, flipped, at >= 16 && at < 20 ? ["storage", "outdated"] : undefined);
  }
});

test("damage while it is open fails the reading, and later commits", async (t) => {
  const folder = scratch(t);
  const store = await open(t, folder);
  await store.commit([write("a", "1", "x=1")]);
  const file = fs.readFileSync(journalOf(folder));
  fs.writeFileSync(journalOf(folder), file.fill("2", file.length - 1));
  await assert.rejects(store.load("a"), { code: "storage", message: /is damaged/ });
  await assert.rejects(store.commit([write("b", "1")]), { code: "storage", message: /is damaged/ });
});

test("a newer format is refused by its number", async (t) => {
  const folder = scratch(t);
  await assertRefused(folder, Buffer.from("syncline journal\x02\0\0\0"), ["outdated"]);
  await assert.rejects(openFolder(folder, codec), /format 2/);
});

test("the folder of the Rust client or of a hub is refused, and so is a file", async (t) => {
  for (const name of ["replica.sqlite", "hub.sqlite"]) {
    const folder = scratch(t);
    fs.writeFileSync(join(folder, name), "");
    const message = new RegExp(name);
    await assert.rejects(openFolder(folder, codec), { code: "invalid_argument", message });
    await assert.rejects(openFolder(join(folder, name), codec), { code: "storage", message });
    assert.deepEqual(fs.readdirSync(folder), [name]);
  }
});

for (const call of ["write", "datasync"]) {
  test(`a full disk at ${call} shows in the status, and the retry is stored once`, async (t) => {
    const folder = scratch(t);
    const store = await open(t, folder);
    const problems = [];
    store.onStatus = () => problems.push(store.status().problem);
    await store.commit([write("a", "1", "x=1")]);
    const real = FileHandle.prototype[call];
    const failing = t.mock.method(FileHandle.prototype, call, function (bytes, from, length, at) {
      return real.call(this, bytes, from, length >> 1, at).then(noSpace);
    });
    const writes = [write("a", "2", "x=2")];
    await assert.rejects(store.commit(writes), { code: "storage", message: /no space/ });
    await assert.rejects(store.blobs.add("a", streamOf(noise(99)), 99), { code: "storage" });
    await assert.rejects(store.blobs.put("a", nameOf(noise(9)), 0, noise(9), 9), {
      code: "storage",
    });
    assert.deepEqual(await contentsOf(store), { a: ["1", "x=1"] });
    failing.mock.restore();
    await store.commit(writes);
    assert.deepEqual([problems, await store.blobs.list("a")], [["full", undefined], []]);
    await store.close();
    assert.deepEqual(await contentsOf(await open(t, folder)), { a: ["2", "x=1", "x=2"] });
  });
}

test("a compaction that finds no space leaves the journal as it was", async (t) => {
  const folder = scratch(t);
  let folds = 0;
  const fold = (records) => {
    folds++;
    t.mock.method(FileHandle.prototype, "datasync", noSpace, { times: 1 });
    return codec.fold(records);
  };
  const store = await open(t, folder, { ...codec, fold });
  for (const key of "ab") await store.commit([write("a", key, `${key}=`.padEnd(150_000, "."))]);
  await store.commit([write("a", "c", "c=")]);
  await store.close();
  assert.deepEqual([folds, fs.readdirSync(folder)], [1, ["replica.journal"]]);
  assert.equal((await (await open(t, folder)).load("a")).length, 3);
});

test("a deleted folder takes no more commits", async (t) => {
  const folder = scratch(t);
  const store = await open(t, folder);
  fs.rmSync(folder, { recursive: true });
  await assert.rejects(store.commit([write("a", "1")]), { code: "storage", message: /deleted/ });
  assert.deepEqual(store.status(), { persistent: true, problem: "evicted" });
});

test("a blob's name cannot be a path", async (t) => {
  const { blobs } = await open(t, scratch(t));
  await assert.rejects(blobs.get("a", "../../replica.journal", 0, 9), { code: "invalid_argument" });
});

test("a folder has one holder, by whichever path, until it closes or is killed", async (t) => {
  const [folder, link] = [scratch(t), join(scratch(t), "link")];
  fs.symlinkSync(folder, link);
  const store = await open(t, folder);
  await assert.rejects(openFolder(link, codec), { code: "in_use" });
  await store.close();
  const child = startHolder(t, folder, `console.log("open"); process.stdin.resume();`);
  await once(child.stdout, "data");
  await assert.rejects(openFolder(folder, codec), { code: "in_use" });
  child.kill("SIGKILL");
  await once(child, "exit");
  await open(t, link);
});

test("a process ends by itself once its store is closed", async (t) => {
  const child = startHolder(t, scratch(t), `await store.commit([write("a", "1")]); store.close();`);
  assert.deepEqual(await once(child, "exit"), [0, null]);
});

test("a kill among commits and compactions loses none that had resolved", async (t) => {
  const [folder, random] = [scratch(t), seeded(2)];
  const script = `
    const [[, head] = []] = await store.heads();
    for (let n = Number(new TextDecoder().decode(head)) + 1; ; n++) {
      const record = "k" + n + "=\\nfiller=".padEnd(60_000, ".");
      await store.commit([write("a", String(n), record), write("b", String(n))]);
      console.log(n);
    }`;
  for (let round = 0; round < 8; round++) {
    const [child, wanted] = [startHolder(t, folder, script), 1 + random(20)];
    let said = "";
    child.stdout.on("data", (data) => {
      said += data;
      if (said.split("\n").length > wanted) child.kill("SIGKILL");
    });
    await once(child, "close");
    const store = await open(t, folder);
    const { a, b } = await contentsOf(store);
    assert.equal(a[0], b[0]);
    assert.ok(Number(a[0]) >= Number(said.trim().split("\n").at(-1)), `round ${round}`);
    assert.equal(Object.keys(cellsOf(await store.load("a"))).length, Number(a[0]) + 1);
    await store.close();
  }
});
