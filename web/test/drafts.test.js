import assert from "node:assert/strict";
import { test } from "node:test";
import { groupDrafts } from "syncline";
import { openClient, scratch, startHub } from "./support/hub.js";

const summaryOf = (room) =>
  groupDrafts(room.drafts()).map(({ drafts, text }) => [drafts.length, text]);

function type(room, editorOf, pos, text) {
  for (const character of text) {
    room.edit((tx) => editorOf(tx).insert(pos, character));
    pos += character.length;
  }
}

test("what was typed into a deleted text is one group, which can be discarded", async (t) => {
  const [hub, store] = [await startHub(t), scratch(t)];
  const first = await openClient(t, { store, hub: hub.url });
  await (await first.room("r")).edit((tx) => tx.text("note").push("Old")).outcome();
  await first.close();
  const offline = await openClient(t, { store });
  type(await offline.room("r"), (tx) => tx.text("note"), 3, "hello");
  await offline.close();
  const other = await (await openClient(t, { hub: hub.url })).room("r");
  await other.sync();
  await other.edit((tx) => tx.delete("note")).outcome();

  const room = await (await openClient(t, { store, hub: hub.url })).room("r");
  await room.sync();
  assert.deepEqual(summaryOf(room), [[5, "hello"]]);
  const [{ drafts }] = groupDrafts(room.drafts());
  assert.equal(drafts[0].reason.code, "dead_generation");
  await Promise.all(drafts.map((draft) => room.discardDraft(draft)));
  assert.deepEqual(summaryOf(room), []);
});

test("a draft goes with the one that it depends on, which has the reason", async (t) => {
  const room = await (await openClient(t, { hub: (await startHub(t)).url })).room("r");
  const first = room.edit((tx) => tx.put("one", 1, { ifPresent: true }));
  room.edit((tx) => tx.put("apart", 1, { ifPresent: true }));
  const second = room.edit((tx) => tx.put("two", 2), { after: [first] });
  room.edit((tx) => tx.text("three").push("Built on"), { after: [second] });
  await room.sync();
  assert.deepEqual(summaryOf(room), [
    [3, "Built on"],
    [1, ""],
  ]);
  assert.equal(groupDrafts(room.drafts())[0].drafts[0].reason.code, "condition_failed");
});

test("each text is a group with its corrections made, and other drafts stay apart", async (t) => {
  const hub = await startHub(t, { keys: true });
  const open = async (...rights) =>
    (await openClient(t, { hub: hub.url, token: hub.token("ada", ...rights) })).room("r");
  const writer = await open("--write", "r");
  const made = writer.edit((tx) => {
    tx.text("plain").push("0123456789");
    tx.richText("rich").insert(0, "Old\n");
    tx.apply({ op: "doc_insert", key: "doc", path: "/a", type: "text", value: "" });
    tx.apply({ op: "doc_insert", key: "doc", path: "/b", type: "text", value: "" });
  });
  await made.outcome();

  const room = await open("--read", "r");
  await room.sync();
  const apply = (edit) => room.edit((tx) => tx.apply(edit));
  type(room, (tx) => tx.text("plain"), 8, "😀 latr");
  type(room, (tx) => tx.richText("rich"), 3, "onetwo");
  type(room, (tx) => tx.text("plain"), 14, "e");
  type(room, (tx) => tx.text("plain"), 1, "firstt");
  room.edit((tx) => tx.text("plain").delete(6, 2));
  apply({ op: "split_block", key: "rich", pos: 6, type: "paragraph" });
  apply({ op: "rich_quill", key: "rich", value: [{ retain: 10 }, { insert: "!" }] });
  apply({ op: "doc_splice", key: "doc", path: "/a", pos: 0, text: "A" });
  apply({ op: "doc_splice", key: "doc", path: "/b", pos: 0, text: "B" });
  apply({ op: "put", key: "one", value: 1 });
  apply({ op: "put", key: "one", value: 2 });
  await room.sync();
  await room.keep((tx) => tx.text("plain").insert(0, "kept"));

  assert.deepEqual(summaryOf(room), [
    [14, "first\n😀 later"],
    [8, "one\ntwo!"],
    [1, "A"],
    [1, "B"],
    [1, ""],
    [1, ""],
    [1, "kept"],
  ]);
});
