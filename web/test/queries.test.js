import assert from "node:assert/strict";
import { test } from "node:test";
import { openClient, startHub } from "./support/hub.js";
import { openUser } from "./support/tabs.js";

const names = ({ rows }) => rows.map(({ room, key }) => `${room}:${key}`);

function until(query, wanted) {
  return new Promise((resolve) => {
    const look = () => String(names(query.result())) === String(wanted) && resolve();
    query.onChange(look);
    look();
  });
}

test("a query has each save at once, by steps, and takes a refused one back", async (t) => {
  const hub = await startHub(t);
  const room = await (await openClient(t, { hub: hub.url })).room("r");
  room.edit((tx) => {
    tx.put("i/a", { n: 2n ** 60n, by: "ada", open: true });
    tx.put("i/b", { n: 1, open: true });
    tx.put("i/c", { n: 5, open: false });
    tx.put("u/ada", Uint8Array.of(7));
  });
  const where = { open: true, n: { gt: 0 } };
  const query = room.query({ keys: "i/*", where, order: "-n", join: { by: "u/*" }, sum: "n" });
  const first = query.result();
  assert.deepEqual(names(first), ["r:i/a", "r:i/b"]);
  assert.deepEqual(
    first.rows.map((row) => row.joined),
    [{ by: Uint8Array.of(7) }, {}],
  );
  assert.deepEqual(first.groups, [{ value: null, count: 2, sums: { n: 2n ** 60n + 1n } }]);

  const steps = [];
  query.onChange((_, { rows }) =>
    steps.push(rows.map(({ change, index }) => `${change} ${index}`)),
  );
  const save = room.edit((tx) => tx.put("i/b", { n: 2n ** 61n, open: true }, { ifRevision: 99 }));
  assert.deepEqual(names(query.result()), ["r:i/b", "r:i/a"]);
  assert.equal(query.result().rows[1], first.rows[0]);
  await save.outcome();
  assert.deepEqual([query.result(), steps], [first, [["move 0"], ["move 1"]]]);

  query.close();
  room.edit((tx) => tx.delete("i/a"));
  assert.equal(query.result().count, 2);
  for (const bad of [
    { where: { n: { above: 1 } } },
    { where: { n: undefined } },
    { where: () => false },
    { limit: -1 },
    { sort: "n" },
    { keys: "i/:id" },
  ]) {
    assert.throws(() => room.query({ keys: "*", ...bad }), { code: "invalid_argument" });
  }
});

test("a query spans the hub's rooms, and loses one that is released", async (t) => {
  const hub = await startHub(t);
  const [a, b] = [await openClient(t, { hub: hub.url }), await openClient(t, { hub: hub.url })];
  const put = async (room, value) =>
    (await a.room(room)).edit((tx) => tx.put("n", value)).outcome();
  await put("t/x/i", 2);
  await put("t/x/other", 0);
  const query = b.query("t/*/i", { keys: "n", order: "" });
  await until(query, ["t/x/i:n"]);
  await put("t/y/i", 1);
  await until(query, ["t/y/i:n", "t/x/i:n"]);
  assert.deepEqual(await b.heldRooms(), ["t/x/i", "t/y/i"]);
  await b.release("t/x/i");
  await until(query, ["t/y/i:n"]);
});

test("a tab's query follows another tab's rooms offline", async (t) => {
  const user = await openUser(t, {});
  const [first, second] = [await user.tab(), await user.tab()];
  const put = (value) =>
    first.evaluate(
      async (value) => (await client.room("t/x")).edit((tx) => tx.put("n", value)).stored(),
      value,
    );
  await put(1);
  await second.evaluate(() => {
    window.query = client.query("t/*", { keys: "n" });
  });
  await second.waitForFunction(() => query.result().rows[0]?.value === 1);
  await put(2);
  await second.waitForFunction(() => query.result().rows[0]?.value === 2);
});

test("within a listener, every query has every edit", async (t) => {
  const room = await (await openClient(t)).room("r");
  const [a, b] = [room.query({ keys: "*" }), room.query({ keys: "*" })];
  const seen = [];
  a.onChange(({ count }) => {
    if (count === 1) room.edit((tx) => tx.put("second", 2));
    const fresh = room.query({ keys: "*" });
    fresh.onChange(() => seen.push("again"));
    seen.push([count, b.result().count, fresh.result().count]);
  });
  room.edit((tx) => tx.put("first", 1));
  assert.deepEqual(seen, [
    [1, 2, 2],
    [2, 2, 2],
  ]);
});

test("a query says that a room which it names is forbidden", async (t) => {
  const hub = await startHub(t, { keys: true });
  const client = await openClient(t, { hub: hub.url, token: hub.token("ada", "--read", "open") });
  for (const query of [
    client.query("shut", { keys: "*" }),
    client.query("open", { keys: "*", join: { by: { room: "shut", key: "*" } } }),
  ]) {
    if (!query.result().problem) await new Promise((resolve) => query.onChange(resolve));
    assert.match(query.result().problem, /^room shut: /);
  }
});

test("a search finds each word as a part, in any order and case", async (t) => {
  const room = await (await openClient(t)).room("r");
  const titles = ["Fix the Door", 'ÉCLAIR "door"', "Straße", "ΟΔΟΣ", ["door"], null];
  room.edit((tx) => {
    for (const [at, title] of titles.entries()) tx.put(`i/${at}`, { title });
  });
  const found = (search) => {
    const { rows } = room.query({ keys: "i/*", where: { title: { search } } }).result();
    return rows.map(({ key }) => key.slice(2)).join("");
  };
  const sought = ["DOO", " door\tfix ", "door hinge", 'éclair "', "STRASSE", "οδοσ", ""];
  assert.deepEqual(sought.map(found), ["01", "0", "", "1", "2", "3", "0123"]);
  assert.throws(() => found(7), { code: "invalid_argument", message: /a string of words/ });
});
