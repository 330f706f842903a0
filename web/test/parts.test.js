import assert from "node:assert/strict";
import { test } from "node:test";
import { openClient, startHub } from "./support/hub.js";
import { openUser } from "./support/tabs.js";

async function filled(t, options) {
  const hub = await startHub(t, options);
  const token = options?.keys ? hub.token("owner", "--own", "r") : undefined;
  const owner = await openClient(t, { hub: hub.url, token });
  const all = await owner.room("r");
  await all
    .edit((tx) => ["a/1", "b/1", "c/1"].map((key) => tx.put(key, key)) && undefined)
    .outcome();
  return { hub, owner, all };
}

test("a room holds what is selected, and says of the rest that it is not synced", async (t) => {
  const { hub, all } = await filled(t);
  const room = await (await openClient(t, { hub: hub.url })).room("r", { only: ["a/"] });
  await room.sync();
  assert.deepEqual(
    [room.keys(), room.get("a/2"), room.isSynced("b/")],
    [["a/1"], undefined, false],
  );
  for (const outside of [
    () => room.get("b/1"),
    () => room.has("b/1"),
    () => room.edit((tx) => tx.put("b/1", 1)),
    () => room.edit((tx) => tx.put("a/copy", tx.get("b/1") ?? null)),
  ])
    assert.throws(outside, { code: "not_synced" });
  all.edit((tx) => tx.put("a/2", 2));
  await room.waitUntil(() => room.get("a/2"));

  const [origins, synced] = [[], []];
  room.watchCell("a/1", (updates) => origins.push(...updates.map(({ origin }) => origin)), {
    initial: false,
  });
  for (const prefix of ["a/", "b/"]) room.onSynced(prefix, (is) => synced.push([prefix, is]));
  await room.select(["b/"]);
  await room.sync();
  assert.deepEqual(origins, ["unsynced"]);
  assert.deepEqual(Object.fromEntries(synced), { "a/": false, "b/": true });
  assert.deepEqual([room.keys(), room.selection], [["b/1"], ["b/"]]);
  const query = room.query({ keys: "c/*" });
  assert.equal(query.isComplete, false);
  await new Promise((resolve) => query.onChange(() => query.isComplete && resolve()));
  assert.equal(query.result().rows[0].value, "c/1");
  query.close();
  assert.deepEqual(room.keys(), ["b/1"]);
});

test("an invitation grants part of a room", async (t) => {
  const { hub, owner } = await filled(t, { keys: true });
  const guest = await openClient(t, { hub: hub.url, token: hub.token("guest") });
  const rights = { read_keys: [["r", "a/"]], write_keys: [["r", "b/"]] };
  await guest.admissions.redeem((await owner.admissions.invite(rights)).code);
  const room = await guest.room("r");
  await room.sync();
  assert.deepEqual(
    [room.keys(), room.readable],
    [
      ["a/1", "b/1"],
      ["a/", "b/"],
    ],
  );
  const put = (key) => room.edit((tx) => tx.put(key, 1)).outcome();
  assert.equal((await put("b/1")).status, "accepted");
  assert.equal((await put("a/1")).draft.reason.code, "forbidden");
});

test("tabs share a selection, it outlasts a reload, and each tab's query adds to it", async (t) => {
  const { hub } = await filled(t);
  const user = await openUser(t, { hub: hub.url });
  const [first, second] = [await user.tab(), await user.tab()];
  const holds = (page, keys) =>
    page.evaluate((keys) => room.waitUntil(() => String(room.keys()) === keys || undefined), keys);
  await holds(second, "a/1,b/1,c/1");
  await second.evaluate(() => room.select(["a/"]));
  assert.equal(await second.evaluate(() => failureOf(() => room.get("b/1"))), "not_synced");
  await holds(first, "a/1");

  await second.evaluate(() => {
    globalThis.query = room.query({ keys: "c/*" });
    return new Promise((resolve) => query.onChange(() => query.isComplete && resolve()));
  });
  assert.equal(await second.evaluate(() => query.result().count), 1);
  await second.close();
  await holds(first, "a/1");
  await user.reload(first);
  assert.deepEqual(await first.evaluate(() => room.selection), ["a/"]);
});
