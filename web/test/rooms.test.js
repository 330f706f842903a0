import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, ExactNumber } from "syncline";
import { openClient, scratch, startHub } from "./support/hub.js";

const openRoom = async (t, options) => (await openClient(t, options)).room("r");

test("a save is shown at once, stored, accepted, and read by the Rust client", async (t) => {
  const hub = await startHub(t);
  const room = await openRoom(t, { hub: hub.url });
  const save = room.edit((tx) => {
    tx.text("body").insert(0, "Hello");
    tx.put("title", "Plan", { ifAbsent: true });
    tx.add("likes", 1);
  });
  assert.equal(room.get("body"), "Hello");
  await save.stored();
  assert.deepEqual(await save.outcome(), { status: "accepted", epoch: 1 });
  await room.sync();
  assert.deepEqual([room.get("nothing"), room.drafts(), room.epoch], [undefined, [], 1]);
  assert.deepEqual(hub.dump("r"), { body: "Hello", likes: 1, title: "Plan" });
});

test("saves made without a hub go with the next opening", async (t) => {
  const store = scratch(t);
  const offline = await Client.open({ store });
  const save = (await offline.room("r")).edit((tx) => tx.add("n", 2));
  await assert.rejects(save.outcome(), { code: "no_hub" });
  await offline.close();
  await save.stored();

  const hub = await startHub(t);
  const online = await openClient(t, { store, hub: hub.url });
  assert.deepEqual(await online.heldRooms(), ["r"]);
  await online.waitFor(({ state }) => state === "synced");
  assert.deepEqual(hub.dump("r"), { n: 2 });
});

test("every kind of cell is edited and read", async (t) => {
  const room = await openRoom(t);
  room.edit((tx) => {
    tx.put("bytes", Uint8Array.of(0, 255));
    tx.assign("flag", null);
    tx.setAdd("tags", "a");
    tx.setAdd("tags", "b");
    tx.setRemove("tags", "a");
    for (const item of ["x", "y", "z"]) tx.sequence("list").push(item);
    tx.tree("tree").insert([0], { leaf: "raw", text: "ab" });
    tx.tree("tree").split([0], 1);
    tx.richText("notes").insert(0, "PlanBuy tea");
    tx.richText("notes").splitBlock(4, { type: "heading", attributes: { level: 2 } });
    tx.richText("notes").mark(5, 12, "bold");
    tx.document("board").set("/todo", [{ title: "Fix" }]);
    tx.document("board").text("/todo/0/about").insert(0, "door");
    tx.document("board").add("/todo/0/votes", 2);
    tx.document("board").move("/todo/0", "/done/0");
  });
  const [x, y] = room.items("list");
  room.edit((tx) => {
    tx.sequence("list").move(x.id, 2);
    tx.sequence("list").replace(y.id, "Y");
    tx.move("flag", "moved");
  });
  assert.deepEqual(room.entries("bytes"), [["bytes", Uint8Array.of(0, 255)]]);
  assert.deepEqual([room.get("moved"), room.has("flag")], [null, false]);
  assert.deepEqual([room.get("tags"), room.get("list")], [["b"], ["Y", "z", "x"]]);
  assert.deepEqual([room.get("tree").text, room.get("tree").nodes.length], ["ab", 2]);
  assert.equal(room.html("notes"), "<h2>Plan</h2><p><strong>Buy tea</strong></p>");
  assert.deepEqual(room.spans("notes")[2], { text: "Buy tea", marks: { bold: true } });
  assert.deepEqual(room.node("board", "/done"), [{ title: "Fix", about: "door", votes: 2 }]);
  assert.equal(room.nodePath("board", room.nodeId("board", "/done/0")), "/done/0");
  assert.deepEqual([room.kind("notes"), room.kind("bytes")], ["rich_text", "value"]);
  assert.deepEqual(room.entries("", { after: "moved", limit: 1 })[0][0], "notes");
});

test("positions count UTF-16 units, and never split a character", async (t) => {
  const room = await openRoom(t);
  const patches = [];
  room.edit((tx) => tx.text("t").insert(0, "a😀b"));
  room.watchCell("t", (updates) => patches.push(...updates[0].patches), {
    initial: false,
    patches: true,
  });
  const cursor = room.cursor("t", 4);
  room.edit((tx) => tx.text("t").splice(1, 2, "é😀😀"));
  assert.deepEqual([room.get("t"), room.position("t", cursor)], ["aé😀😀b", 7]);
  assert.deepEqual(patches, [{ type: "splice", pos: 1, delete: 2, text: "é😀😀" }]);
  for (const [edit, code] of [
    [(text) => text.insert(3, "x"), "bad_edit"],
    [(text) => text.delete(7, 1), "bad_edit"],
    [(text) => text.insert(-1, "x"), "invalid_argument"],
    [(text) => text.insert(2 ** 32, "x"), "invalid_argument"],
    [(text) => text.insert(0, "\ud83d"), "invalid_argument"],
  ]) {
    assert.throws(() => room.edit((tx) => edit(tx.text("t"))), { code });
  }
  assert.equal(room.get("t"), "aé😀😀b");
});

test("no number is rounded in silence", async (t) => {
  const room = await openRoom(t);
  const digits = new ExactNumber("0.12345678901234567890123");
  const value = [2n ** 64n + 1n, digits, 0.1 + 0.2, 2 ** 60, -1e-300, "12345678901234567890", 7];
  room.edit((tx) => {
    tx.put("v", value);
    tx.document("d").set("/v", value);
    tx.add("n", 2n ** 62n);
    tx.add("n", 2n ** 62n + 1n);
  });
  assert.deepEqual([room.get("v"), room.node("d", "/v")], [value, value]);
  assert.equal(room.get("n"), 2n ** 63n + 1n);
  assert.throws(() => room.get("v")[1] + 1, { code: "invalid_argument" });
  for (const bad of [NaN, [Infinity], undefined, [undefined], new Map(), { f() {} }]) {
    assert.throws(() => room.edit((tx) => tx.put("v", bad)), { code: "invalid_argument" });
  }
  for (const bad of [0.5, 2 ** 53 + 2, 2n ** 63n]) {
    assert.throws(() => room.edit((tx) => tx.add("n", bad)), { code: "invalid_argument" });
  }
});

test("a transaction that throws, awaits or is kept for later changes nothing", async (t) => {
  const room = await openRoom(t);
  let leaked;
  const failing = (tx) => {
    leaked = tx;
    tx.text("t").insert(0, "x");
    assert.equal(tx.get("t"), "x");
    throw new RangeError("mine");
  };
  assert.throws(() => room.edit(failing), RangeError);
  assert.throws(() => leaked.put("k", 1), { code: "transaction" });
  assert.throws(() => room.edit(async (tx) => tx.put("k", 1)), { code: "transaction" });
  assert.throws(() => room.edit(() => room.edit(() => {})), { code: "transaction" });
  assert.throws(() => room.edit((tx) => tx.put("k", 1, { ifAbsnet: true })), /ifAbsnet/);
  assert.throws(() => room.edit((tx) => [tx.put("k", 1), tx.add("k", 1)]), { code: "wrong_kind" });
  assert.deepEqual(room.keys(), []);
});

test("a refused save is rolled back, and its draft is retried or discarded", async (t) => {
  const hub = await startHub(t);
  const other = await openRoom(t, { hub: hub.url });
  await other.edit((tx) => tx.put("seat", "theirs")).outcome();
  const client = await openClient(t, { hub: hub.url });
  const room = await client.room("r");
  const [seen, returned] = [[], []];
  room.watchCell("n", ([update]) => seen.push([update.origin, update.value]));
  client.onReturned((name, draft) => returned.push([name, draft.id]));

  const save = room.edit((tx) => {
    tx.put("seat", "mine", { ifAbsent: true });
    tx.add("n", 1);
  });
  const tied = room.edit((tx) => tx.put("receipt", 1), { after: [save] });
  const [{ status, draft }, second] = await Promise.all([save.outcome(), tied.outcome()]);
  assert.deepEqual(
    [status, draft.reason.code, draft.reason.refusal],
    ["returned", "condition_failed", "conflicted"],
  );
  assert.deepEqual(draft.edits[1], { op: "add", key: "n", amount: 1 });
  assert.deepEqual([second.draft.dependsOn, room.drafts()], [save.id, [draft, second.draft]]);
  assert.deepEqual(seen, [
    ["local", 1],
    ["rollback", undefined],
  ]);
  assert.deepEqual(returned, [
    ["r", save.id],
    ["r", tied.id],
  ]);
  assert.ok(client.status().needsAttention);

  await other.edit((tx) => tx.delete("seat")).outcome();
  assert.equal((await (await room.retryDraft(draft)).outcome()).status, "accepted");
  await room.discardDraft(second.draft);
  await assert.rejects(room.discardDraft(second.draft), { code: "not_found" });
  assert.deepEqual([room.drafts(), hub.dump("r")], [[], { n: 1, seat: "mine" }]);
});

test("a save has terms, and work can be kept", async (t) => {
  const hub = await startHub(t);
  const room = await openRoom(t, { hub: hub.url });
  const once = () => room.edit((tx) => tx.add("n", 1), { idempotencyKey: "k" }).outcome();
  await Promise.all([once(), once()]);
  assert.equal((await once()).status, "accepted");
  await hub.stop();
  const late = room.edit((tx) => tx.add("n", 10), { expiresIn: 0 });
  const kept = await room.keep((tx) => tx.add("n", 100));
  assert.deepEqual(await room.queuedEdits(late.id), [{ op: "add", key: "n", amount: 10 }]);
  const queue = await new Promise((resolve) => room.onQueue(resolve));
  assert.deepEqual(queue, [{ first: late.id, last: late.id, state: "stored" }]);
  await hub.start();
  assert.equal((await late.outcome()).draft.reason.refusal, "expired");
  assert.deepEqual([kept.reason.refusal, room.get("n")], ["kept", 1]);
  assert.deepEqual(
    (await room.log()).entries.map(({ epoch, keys }) => [epoch, keys]),
    [[1, ["n"]]],
  );
});

test("a watch gets each save whole, in order, even if a listener edits", async (t) => {
  const room = await openRoom(t);
  const heard = [];
  room.watch("a", () => room.has("b") || room.edit((tx) => tx.put("b", 2)), { initial: false });
  const stop = room.watch("", (updates) =>
    heard.push(updates.map(({ key, source }) => [key, source])),
  );
  room.edit((tx) => [tx.put("a1", 1), tx.put("a2", 1)], { source: "me" });
  stop();
  room.edit((tx) => tx.put("c", 3));
  assert.deepEqual(heard, [
    [
      ["a1", "me"],
      ["a2", "me"],
    ],
    [["b", undefined]],
  ]);
});

test("undo takes back one's own edits, and gives the selection", async (t) => {
  const hub = await startHub(t);
  const [room, other] = [await openRoom(t, { hub: hub.url }), await openRoom(t, { hub: hub.url })];
  room.edit((tx) => tx.text("t").insert(0, "😀 one"));
  const undo = room.undoManager({ keys: ["t"] });
  undo.select("t", 3, 6);
  await room.edit((tx) => tx.text("t").splice(3, 3, "two")).outcome();
  await other.sync();
  other.edit((tx) => tx.text("t").insert(0, ">"));
  await room.waitUntil(() => room.get("t").startsWith(">") || undefined);
  assert.deepEqual(undo.undo().selection, { key: "t", anchor: 4, head: 7 });
  assert.deepEqual([room.get("t"), undo.canUndo, undo.undo()], [">😀 one", false, undefined]);
  assert.equal((await undo.redo().save.outcome()).status, "accepted");
  assert.equal(room.get("t"), ">😀 two");
});

test("a mutator's prediction gives way to its result, and a validator returns a save", async (t) => {
  const room = await openRoom(t, { hub: (await startHub(t, { rules: true })).url });
  const save = room.call("open_order", "tea", (tx) => tx.put("orders/new", "tea"));
  assert.deepEqual(room.keys(), ["orders/new"]);
  assert.deepEqual(await save.outcome(), { status: "accepted", epoch: 1, result: 1 });
  assert.deepEqual(room.entries("orders/"), [["orders/1", "tea"]]);
  const { draft } = await room.edit((tx) => tx.put("price", -1)).outcome();
  assert.deepEqual([draft.reason.refusal, room.has("price")], ["rejected", false]);
  assert.match(draft.reason.detail, /negative/);
  const unknown = await room.call("close_order", [1]).outcome();
  assert.deepEqual(unknown.draft.call, { mutator: "close_order", arguments: [1] });
});

test("a room takes any number of watches without a warning", async (t) => {
  const [room, warn] = [await openRoom(t), t.mock.method(process, "emitWarning")];
  let calls = 0;
  for (let count = 0; count < 20; count++) room.watchCell("k", () => calls++, { initial: false });
  room.edit((tx) => tx.put("k", 1));
  assert.deepEqual([calls, warn.mock.callCount()], [20, 0]);
});

test("cells are unconfirmed from their edit until its outcome, across openings", async (t) => {
  const [hub, store] = [await startHub(t), scratch(t)];
  const offline = await openClient(t, { store });
  (await offline.room("r")).edit((tx) => tx.put("a/1", 1));
  await offline.close();

  await hub.stop();
  const room = await openRoom(t, { store, hub: hub.url });
  const told = [];
  room.onConfirmed("b/", (isConfirmed) => told.push(isConfirmed));
  assert.deepEqual(
    ["", "a/", "a/2", "b/"].map((it) => room.isConfirmed(it)),
    [false, false, true, true],
  );
  room.edit((tx) => tx.put("b/1", 1, { ifPresent: true }));
  assert.deepEqual(told, [false]);
  await hub.start();
  await room.sync();
  assert.deepEqual([told, room.isConfirmed("")], [[false, true], true]);
});
