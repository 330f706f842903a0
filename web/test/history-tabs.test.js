import assert from "node:assert/strict";
import { test } from "node:test";
import { openClient, startHub } from "./support/hub.js";
import { openUser, shows, sync, type } from "./support/tabs.js";

test("a guest tab uses history, and has its pages offline after a reload", async (t) => {
  const hub = await startHub(t);
  const user = await openUser(t, { hub: hub.url });
  const [host, guest] = [await user.tab(), await user.tab()];
  const messages = async (page) =>
    page.evaluate(async () => {
      const { entries, isOffline } = await room.history.activity();
      return [isOffline, ...entries.map((entry) => entry.message)];
    });
  const copied = await guest.evaluate(async () => {
    const blob = await room.blobs.add("content");
    room.edit((tx) => tx.putBlob("file", blob), { message: "Attach" });
    await room.history.name("attached");
    room.edit((tx) => tx.delete("file"), { message: "Remove" });
    await room.history.revert("file", "attached", { message: "Bring back" });
    const copy = await client.room("copy");
    await copy.history.import(room.history.export());
    return [room.has("file"), await (await copy.blobs.get(copy.get("file"))).text()];
  });
  assert.deepEqual(copied, [true, "content"]);
  assert.deepEqual(await messages(guest), [false, "Bring back", "Remove", "Attach"]);

  await hub.stop();
  // This is stored no sooner than the page.
  await type(host, "a");
  await host.close();
  await user.reload(guest);
  const other = await user.tab();
  assert.deepEqual(await messages(other), [true, "Bring back", "Remove", "Attach"]);
  assert.equal(await other.evaluate(() => failureOf(() => room.history.at(1))), "offline");
});

test("every tab drops a deleted room, and none writes it back", async (t) => {
  const hub = await startHub(t);
  const owner = await (await openClient(t, { hub: hub.url })).room("r");
  const blob = await owner.blobs.add("secret");
  await owner.edit((tx) => tx.putBlob("file", blob)).outcome();
  const user = await openUser(t, { hub: hub.url });
  const [host, guest] = [await user.tab(), await user.tab()];
  await guest.evaluate(async () => {
    await room.sync();
    await room.blobs.fetch(room.get("file"));
    globalThis.query = room.query({ keys: "*" });
    globalThis.undo = room.undoManager({ prefixes: [""] });
    room.edit((tx) => tx.put("title", "secret"));
    room.edit((tx) => tx.delete("title"));
    await room.sync();
    // Its next save reaches the host only after the deletion has.
    const { prototype } = BroadcastChannel;
    const post = prototype.postMessage;
    prototype.postMessage = function (message) {
      if (message.type !== "works") return post.call(this, message);
      prototype.postMessage = post;
      globalThis.letThrough = () => post.call(this, message);
    };
    globalThis.late = room.edit((tx) => tx.put("late", "secret"), { message: "Too late" });
  });

  await owner.history.deleteRoom();
  for (const page of [host, guest]) await shows(page, "file", undefined);
  const left = await guest.evaluate(async (blob) => {
    letThrough();
    const { draft } = await late.outcome();
    const cells = [room.keys(), query.result().rows, await room.blobs.has(blob), undo.canUndo];
    return [draft?.reason.code, draft?.message, ...cells];
  }, blob);
  assert.deepEqual(left, ["deleted", "Too late", [], [], false, false]);

  await type(guest, "anew");
  await sync(guest);
  assert.deepEqual(hub.dump("r"), { t: "anew" });
  const retried = await guest.evaluate(async () => {
    await (await room.retryDraft(late.id)).outcome();
    return (await room.history.activity()).entries.map((entry) => entry.message);
  });
  assert.deepEqual(retried, ["Too late", undefined]);
  await guest.evaluate(async () => {
    await room.history.deleteRoom();
    await room.edit((tx) => tx.text("t").push("again")).outcome();
  });
  await user.reload(host);
  assert.deepEqual(await host.evaluate(() => room.entries()), [["t", "again"]]);
});
