import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client, SynclineError } from "syncline";
import { WebSocket } from "ws";
import { openClient, scratch, startHub } from "./support/hub.js";

test("options that cannot take effect are refused, and leave the store free", async (t) => {
  const store = scratch(t);
  for (const [options, cause] of [
    [{}, /store/],
    [{ store, hub: "http://127.0.0.1" }, /ws:\/\//],
    [{ store, hubs: [] }, /unknown option "hubs"/],
    [{ store, limits: { saveByte: 1 } }, /unknown limit/],
    [{ store, timing: { heartbeat: -1 } }, /-1/],
    [{ store, token: "a b" }, /token/],
  ]) {
    await assert.rejects(Client.open(options), (error) => {
      assert.ok(error instanceof SynclineError);
      assert.equal(error.code, "invalid_argument");
      return cause.test(error.message);
    });
  }
  await assert.rejects((await openClient(t, { store })).room(""), { code: "invalid_argument" });
});

test("the status follows the link and the queue", async (t) => {
  const hub = await startHub(t);
  const client = await openClient(t, {
    hub: hub.url,
    timing: { firstRetry: 600_000, longestRetry: 600_000 },
  });
  const room = await client.room("r");
  await room.ready();
  await client.waitFor(({ state }) => state === "synced");
  assert.equal(client.status(), client.status());
  await hub.stop();
  await client.waitFor(({ unreachable }) => unreachable !== undefined);
  const save = room.edit((tx) => tx.add("n", 1));
  assert.deepEqual([client.status().state, client.status().pending], ["pending", 1]);
  await hub.start();
  await client.reconnect();
  assert.equal((await save.outcome()).status, "accepted");
  assert.deepEqual([client.status().state, room.isReady], ["synced", true]);
  assert.ok((await client.hubInfo()).limits.save_bytes > 0);
});

test("a signal ends a wait, and closing ends the rest", async (t) => {
  const hub = await startHub(t);
  await hub.stop();
  const client = await openClient(t, { hub: hub.url });
  const room = await client.room("r");
  const save = room.edit((tx) => tx.add("n", 1));
  const waits = (options) => [
    save.outcome(options),
    room.sync(options),
    room.ready(options),
    room.waitUntil(() => undefined, options),
    client.rooms("", options),
    client.waitFor(() => false, options),
  ];
  const stop = new AbortController();
  const aborted = waits({ signal: stop.signal }).map((wait) =>
    assert.rejects(wait, { name: "AbortError" }),
  );
  const closed = waits().map((wait) => assert.rejects(wait, { code: "closed" }));
  stop.abort();
  await Promise.all(aborted);
  await Promise.all([client.close(), ...closed]);
  assert.throws(() => room.edit(() => {}), { code: "closed" });
  await assert.rejects(client.room("other"), { code: "closed" });
  assert.equal(room.get("n"), 1);
});

test("a provider gives tokens, and another principal's sends nothing", async (t) => {
  const hub = await startHub(t, { keys: true });
  const needs = [];
  const token = async (need) => {
    needs.push(need);
    return hub.token("ada", "--write", "*");
  };
  const client = await openClient(t, { hub: hub.url, token });
  const room = await client.room("r");
  await room.edit((tx) => tx.add("n", 1)).outcome();
  assert.deepEqual([needs, (await client.hubInfo()).principal], [["first"], "ada"]);

  const fixed = await openClient(t, { hub: hub.url, token: hub.token("ada", "--write", "*") });
  await (await fixed.room("r")).sync();
  await fixed.reauthorize(hub.token("bob", "--write", "*"));
  const { unauthorized } = await fixed.waitFor((status) => status.unauthorized?.isPaused);
  assert.equal(unauthorized.fault, "other_principal");
  await assert.rejects((await fixed.room("r")).sync(), { code: "unauthorized" });
  await fixed.handOver("bob");
  await (await fixed.room("r")).sync();
});

test("access is requested and approved", async (t) => {
  const hub = await startHub(t, { keys: true });
  const owner = await openClient(t, { hub: hub.url, token: hub.token("ada", "--write", "*") });
  const guest = await openClient(t, { hub: hub.url, token: hub.token("bob") });
  await owner.admissions.claim("r");
  await (await owner.room("r")).edit((tx) => tx.put("k", 1)).outcome();
  const room = await guest.room("r");
  await assert.rejects(room.sync(), { code: "room_unavailable" });
  await guest.admissions.request({ read: ["r"] }, "please");
  const [request] = await owner.admissions.list();
  assert.deepEqual([request.principal, request.note, request.state], ["bob", "please", "pending"]);
  await owner.admissions.approve(request);
  assert.equal(await room.waitUntil(() => room.get("k")), 1);
});

test("rooms are listed, followed, adopted and released", async (t) => {
  const hub = await startHub(t);
  const [writer, client] = [
    await openClient(t, { hub: hub.url }),
    await openClient(t, { hub: hub.url }),
  ];
  const create = async (name) =>
    (await writer.room(name)).edit((tx) => tx.put("k", name)).outcome();
  await Promise.all([create("team/a"), create("other")]);
  assert.deepEqual(await client.rooms("team/"), ["team/a"]);
  const take = (count, start) =>
    new Promise((resolve) => {
      const items = [];
      start((item) => items.push(item) === count && resolve(items.slice()));
    });
  const changes = await take(2, (listener) => client.watchRooms("team/", listener));
  assert.deepEqual(changes, [{ type: "added", name: "team/a" }, { type: "listed" }]);
  const adopted = take(2, (listener) => client.adoptRooms("team/", listener));
  await create("team/b");
  const rooms = (await adopted).map(({ room }) => room);
  assert.deepEqual(rooms.map((room) => room.get("k")).sort(), ["team/a", "team/b"]);
  await client.release(rooms[0].name);
  assert.throws(() => rooms[0].edit(() => {}), { code: "closed" });
  assert.equal((await client.room(rooms[0].name)).get("k"), rooms[0].name);
});

test("peers see each other's presence until they leave", async (t) => {
  const hub = await startHub(t);
  const [ada, bob] = [await openClient(t, { hub: hub.url }), await openClient(t, { hub: hub.url })];
  const [mine, theirs] = [await ada.room("r"), await bob.room("r")];
  const next = () => new Promise((resolve) => theirs.presence.onChange(resolve));
  const coming = next();
  mine.presence.update({ user: { name: "Ada" } });
  assert.deepEqual((await coming)[0].state, { user: { name: "Ada" } });
  assert.throws(() => mine.presence.update({ more: "x".repeat(5000) }), { code: "too_large" });
  const going = next();
  await ada.close();
  assert.deepEqual(await going, []);
});

test("only a hub with keys takes a page from another origin", async (t) => {
  const dial = ({ url }) => new WebSocket(url, { origin: "https://app.example" });
  const socket = dial(await startHub(t, { keys: true }));
  await once(socket, "open");
  socket.terminate();
  await assert.rejects(once(dial(await startHub(t)), "open"), /403/);
});

test("opening and releasing take effect in order, and a room that is leaving takes no edit", async (t) => {
  const client = await openClient(t);
  const [opened] = await Promise.all([client.room("r"), client.release("r")]);
  assert.throws(() => opened.edit(() => {}), { code: "closed" });
  const room = await client.room("r");
  const [save, released] = [room.edit((tx) => tx.add("n", 1)), client.release("r")];
  assert.throws(() => room.edit(() => {}), { code: "closed" });
  assert.equal((await client.room("r")).get("n"), 1);
  await Promise.all([save.stored(), released]);
});

test("a provider that has failed is asked again as soon as the network is back", async (t) => {
  const hub = await startHub(t, { keys: true });
  const provider = t.mock.fn(() => Promise.reject(new Error("the login service is down")));
  const client = await openClient(t, {
    hub: hub.url,
    token: provider,
    timing: { renewal: 600_000 },
  });
  const save = (await client.room("r")).edit((tx) => tx.add("n", 1));
  await client.waitFor((it) => it.unauthorized?.detail.includes("login") && !it.connected);
  provider.mock.mockImplementation(() => hub.token("ada", "--write", "*"));
  await client.reconnect();
  await assert.rejects(save.outcome({ timeout: 5 }), { code: "invalid_argument" });
  assert.equal((await save.outcome()).status, "accepted");
});

test("a folder's store is deleted once it is closed, and other files stay", async (t) => {
  const store = scratch(t);
  const client = await Client.open({ store });
  const room = await client.room("r");
  const blob = await room.blobs.add("photo");
  room.edit((tx) => tx.putBlob("k", blob));
  writeFileSync(join(store, "mine.txt"), "");
  await assert.rejects(Client.deleteStore(store), { code: "in_use" });
  await client.close();
  await Client.deleteStore(store);
  assert.deepEqual(readdirSync(store), ["mine.txt"]);
});
