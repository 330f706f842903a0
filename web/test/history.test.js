import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { text as textOf } from "node:stream/consumers";
import { test } from "node:test";
import { ExactNumber } from "syncline";
import { openEditor } from "./support/headless.js";
import { openClient, scratch, startHub } from "./support/hub.js";

/** A link comes back only when a test says so. */
const timing = { firstRetry: 600_000, longestRetry: 600_000 };

/** A hub with keys, its operator's room, and a way to open that room as a writer. */
async function scene(t) {
  const hub = await startHub(t, { keys: true });
  const open = async (token, options) => {
    const client = await openClient(t, { hub: hub.url, token, ...options });
    return { client, room: await client.room("r") };
  };
  const join = (name, options) => open(hub.token(name, "--write", "*"), options);
  return { hub, join, ...(await open(hub.token("ada", "--own", "*"))) };
}

async function all(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

test("activity says who has changed what, in pages", async (t) => {
  const { room, join } = await scene(t);
  const bob = (await join("bob")).room;
  const exact = { time_micros: 2n ** 60n, share: new ExactNumber("0.12345678901234567890123") };
  room.edit((tx) => tx.put("price", null), { message: "Begin a/b" });
  await room.edit((tx) => tx.put("price", exact)).outcome();
  for (const letter of "hi😀") bob.edit((tx) => tx.text("notes/body").push(letter));
  await bob.sync();

  const { entries, next, isOffline } = await room.history.activity();
  const [typed, changed, begun] = entries;
  assert.deepEqual([entries.length, next, isOffline], [3, undefined, false]);
  assert.deepEqual([typed.author, typed.firstEpoch, typed.epoch], ["bob", 3, 5]);
  assert.deepEqual(typed.changes[0].text, [
    { pos: 0, deleted: "", inserted: "hi😀", marked: "", marksAdded: {}, marksRemoved: {} },
  ]);
  assert.deepEqual(changed.changes, [
    {
      ...{ key: "price", kind: "value", before: null, after: exact, text: [], edits: [] },
      ...{ isCreated: false, isDeleted: false, isTruncated: false },
    },
  ]);
  assert.deepEqual([begun.message, begun.changes[0].isCreated], ["Begin a/b", true]);

  const epochs = async (query) => (await all(room.history.entries(query))).map((it) => it.epoch);
  assert.deepEqual(await epochs({ limit: 1 }), [5, 2, 1]);
  assert.deepEqual(await epochs({ limit: 1, oldestFirst: true }), [1, 2, 5]);
  assert.deepEqual(await epochs({ prefix: "notes/" }), [5]);
  assert.deepEqual(await epochs({ key: "price", after: 1 }), [2]);
  assert.deepEqual(await epochs({ author: "ada", since: begun.time }), [2, 1]);
  assert.deepEqual(await epochs({ until: begun.time }), []);
  assert.equal((await room.history.at(typed.time)).epoch, 5);

  for (const query of [{ from: 1 }, { since: 1 }, { limit: 0 }, { prefix: "a", key: "b" }, "a/"])
    await assert.rejects(room.history.activity(query), { code: "invalid_argument" });
  assert.throws(() => room.edit((tx) => tx.add("n", 1), { message: "x".repeat(2000) }), {
    code: "invalid_argument",
  });
});

test("a past state is read, compared, named, brought back and erased", async (t) => {
  const { room, join } = await scene(t);
  const [bob, { history }] = [(await join("bob")).room, room];
  room.edit((tx) => {
    tx.text("body").push("😀 one");
    for (const key of ["9", "10", "title"]) tx.put(key, "old");
  });
  assert.equal(await history.name("first"), 1);
  await bob.sync();
  await bob
    .edit((tx) => {
      tx.text("body").push(" two");
      tx.put("title", "new");
      tx.delete("9");
    })
    .outcome();

  const past = await history.at("first");
  assert.deepEqual([await past.get("title"), await past.get("none")], ["old", undefined]);
  const keys = (await past.entries()).map(([key]) => key);
  assert.deepEqual(keys, ["10", "9", "body", "title"]);
  const { next } = await past.page({ limit: 2 });
  assert.deepEqual((await past.page({ start: next, limit: 1 })).cells, [
    ["body", "😀 one", "text"],
  ]);
  assert.deepEqual(await (await history.at()).authors("body"), [
    { start: 0, end: 6, author: "ada", text: "😀 one" },
    { start: 6, end: 10, author: "bob", text: " two" },
  ]);
  await assert.rejects(past.authors("title"), { code: "wrong_kind" });
  const [gone, body, title] = await history.differences("", "first");
  assert.deepEqual([gone.isDeleted, body.text[0].inserted, title.after], [true, " two", "new"]);

  assert.equal(await history.revert({ key: "9" }, 1, { message: "Keep it" }), 3);
  assert.deepEqual([room.get("9"), room.get("title")], ["old", "new"]);
  assert.equal((await history.activity()).entries[0].message, "Keep it");
  await history.revert("", "first");
  assert.deepEqual(room.entries(), await past.entries());

  const { latest, versions } = await history.overview();
  assert.deepEqual([latest, versions.map((it) => [it.name, it.author])], [4, [["first", "ada"]]]);
  await history.removeName("first");
  await assert.rejects(history.at("first"), { code: "not_kept" });
  await assert.rejects(bob.history.erase("title"), { code: "refused", message: /owner/ });
  await history.erase("title");
  await assert.rejects(past.get("title"), { code: "not_kept", message: /earliest/ });
  assert.deepEqual([(await past.page()).erased, room.get("title")], [["title"], "old"]);
});

test("a room goes to an archive and comes back, with its blobs and its history", async (t) => {
  const { client, room } = await scene(t);
  const content = "0123456789".repeat(20_000);
  const blob = await room.blobs.add(content);
  room.edit((tx) => tx.putBlob("files/a", blob), { message: "Attach" });
  room.edit((tx) => tx.put("n", 2n ** 60n));
  await room.sync();
  const archive = await textOf(room.history.export({ history: true }));

  const whole = await client.room("whole");
  const saved = Buffer.from(`\ufeff${archive.replaceAll("\n", "\r\n")}`);
  await whole.history.import(Readable.from([saved.subarray(0, 2), saved.subarray(2)]));
  assert.deepEqual(whole.entries(), room.entries());
  assert.equal(await (await whole.blobs.get(blob)).text(), content);
  assert.equal((await whole.history.activity()).entries.at(-1).message, "Attach");
  await assert.rejects(whole.history.import(archive), { code: "refused", message: /exists/ });

  await (await room.history.at(2)).copyTo("copy", { prefix: "files/" });
  const copy = await client.room("copy");
  await copy.sync();
  assert.deepEqual(copy.entries(), [["files/a", blob]]);

  const { history } = await client.room("bad");
  const bad = (message) => ({ code: "invalid_argument", message });
  await assert.rejects(history.import(7), bad(/an archive is/));
  await assert.rejects(history.import(new Blob(["{}\n"])), bad(/line 1/));
  await assert.rejects(history.import(archive.split("\n", 1)), bad(/cut short/));
});

test("fetched pages are there offline and after a reopen, and the rest fails", async (t) => {
  const [{ hub, join }, store] = [await scene(t), scratch(t)];
  const { client, room } = await join("bob", { store, timing });
  for (const key of "ab") room.edit((tx) => tx.put(key, 1));
  await room.sync();
  const entries = await all(room.history.entries({ limit: 1 }));
  await hub.stop();
  await client.close();

  const { history } = (await join("bob", { store, timing })).room;
  assert.deepEqual(await all(history.entries({ limit: 1 })), entries);
  assert.equal((await history.activity({ limit: 1 })).isOffline, true);
  const calls = [
    () => history.activity(),
    () => history.at(1),
    () => history.revert("", 1),
    () => history.import(""),
    () => textOf(history.export()),
  ];
  for (const call of calls) await assert.rejects(call, { code: "offline" });
});

test("a deleted room leaves a late replica, which writes none of it back", async (t) => {
  const { hub, room, join, client: owner } = await scene(t);
  const blob = await room.blobs.add("secret");
  await room.edit((tx) => tx.putBlob("file", blob)).outcome();
  const { client, room: late } = await join("bob", { timing });
  await late.sync();
  await late.blobs.fetch(blob);
  const [query, undo] = [late.query({ keys: "*" }), late.undoManager({ prefixes: [""] })];
  late.edit((tx) => tx.put("title", "secret"));
  late.edit((tx) => tx.delete("title"));
  const editor = openEditor(t, late);
  await late.sync();
  editor.type("secret");
  await late.sync();
  await late.history.activity();

  await hub.stop();
  await client.waitFor((status) => status.unreachable);
  const queued = late.call("rename", 1, (tx) => tx.put("late", 1), { message: "Too late" });
  await hub.start();
  await owner.reconnect();
  await room.sync();
  await room.history.deleteRoom();
  assert.deepEqual(room.keys(), []);

  await client.reconnect();
  const { draft } = await queued.outcome();
  assert.deepEqual([draft.reason.code, draft.message], ["deleted", "Too late"]);
  assert.deepEqual(draft.edits, [{ op: "put", key: "late", value: 1 }]);
  await late.sync();
  assert.deepEqual([late.keys(), query.result().rows, await late.archives()], [[], [], []]);
  assert.deepEqual([editor.state.doc.textContent, undo.undo()], ["", undefined]);
  assert.equal(await late.blobs.has(blob), false);

  editor.type("anew");
  await late.sync();
  await room.sync();
  assert.deepEqual([room.keys(), room.markdown("body").trim()], [["body"], "anew"]);
  assert.doesNotMatch(await textOf(room.history.export({ history: true })), /secret/);
});

test("a past rich text is given as escaped HTML", async (t) => {
  const { room } = await scene(t);
  room.edit((tx) => {
    tx.richText("body").insert(0, "<Plan>\n");
    tx.richText("body").mark(1, 5, "bold");
    tx.put("title", "Plan");
  });
  await room.edit((tx) => tx.richText("body").delete(0, 6)).outcome();
  const past = await room.history.at(1);
  assert.equal(await past.html("body"), "<p>&lt;<strong>Plan</strong>&gt;</p>");
  assert.equal(await past.html("none"), undefined);
  await assert.rejects(past.html("title"), { code: "wrong_kind" });
});
