// The project's fixtures of the model `Room`, through the package and a real hub.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { test } from "node:test";
import { Client } from "syncline";
import { parse } from "../dist/json.js";
import { defer, scratch, startHub } from "./support/hub.js";

const folder = new URL("../../conformance/fixtures/rooms/", import.meta.url);
const timing = { firstRetry: 600_000, longestRetry: 600_000 };

/** A way to the hub that is shut between steps. */
async function startGate(t, hub) {
  const sockets = new Set();
  const gate = {
    isOpen: false,
    /** If set, it is called in place of passing on what the hub says. */
    lose: undefined,
    shut() {
      [gate.isOpen, gate.lose] = [false, undefined];
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer((near) => {
    if (!gate.isOpen) return near.destroy();
    const far = connect(new URL(hub.url).port, "127.0.0.1");
    for (const socket of [near, far]) sockets.add(socket.setNoDelay().on("error", () => {}));
    near.pipe(far).on("data", (data) => (gate.lose ? gate.lose() : near.write(data)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  defer(t, () => server.close());
  return Object.assign(gate, { url: `ws://127.0.0.1:${server.address().port}` });
}

/** Opens a client whose random bits are `bits`. */
async function openWith(t, bits, options) {
  const { mock } = t.mock.method(crypto, "getRandomValues", (array) => array.fill(bits));
  return Client.open(options).finally(() => mock.restore());
}

/** Random bits in the order of the writer ids that they give, which an item's id shows. */
async function risingBits(t) {
  const [writers, { url }] = [[], await startGate(t)];
  for (let bits = 0n; bits < 16n; bits++) {
    const client = await openWith(t, bits, { store: scratch(t), hub: url, timing });
    const room = await client.room("r");
    room.edit((tx) => tx.sequence("list").push(0));
    writers.push([Math.max(...room.items("list")[0].id.match(/\d+/g)), bits]);
    await client.close();
  }
  return writers.sort(([one], [other]) => one - other).map(([, bits]) => bits);
}

async function replay(t, hub, name, steps, bits) {
  const replicas = new Map();
  const open = async ({ gate, store }) => {
    const client = await openWith(t, bits.shift(), { store, hub: gate.url, timing });
    defer(t, () => client.close());
    await client.waitFor(({ unreachable }) => unreachable !== undefined);
    return { gate, store, client, room: await client.room(name) };
  };
  const actions = {
    save: ({ room }, { edits }) =>
      room
        .edit((tx) => {
          for (const edit of edits) tx.apply(edit);
        })
        .stored(),
    async restart(replica) {
      await replica.client.close();
      Object.assign(replica, await open(replica));
    },
    async sync({ client, room, gate }, { lose }) {
      gate.isOpen = true;
      let stop;
      const lost = new Promise((resolve) => {
        stop = room.onQueue((queue) => {
          if (lose === "answers" && queue.some(({ state }) => state === "sent"))
            gate.lose = resolve;
        });
      });
      await client.reconnect();
      await (lose ? lost : room.sync());
      stop();
      gate.shut();
      await client.waitFor(({ connected }) => !connected);
    },
    check({ client, room }, { expect }) {
      const plain = ([key, value]) => [key, value instanceof Uint8Array ? [...value] : value];
      const facts = {
        cells: Object.fromEntries(room.entries().map(plain)),
        epoch: room.epoch,
        pending: client.status().pending,
        drafts: room.drafts().map(({ reason }) => reason.code),
      };
      assert.deepEqual(facts, { ...facts, ...expect });
    },
  };
  for (const step of steps) {
    if (step.do === "crash_hub") {
      await hub.stop().then(hub.start);
      continue;
    }
    if (!replicas.has(step.replica)) {
      replicas.set(step.replica, await open({ gate: await startGate(t, hub), store: scratch(t) }));
    }
    await actions[step.do](replicas.get(step.replica), step);
  }
}

test("the fixtures of rooms hold", async (t) => {
  const [hub, bits] = await Promise.all([startHub(t), risingBits(t)]);
  let count = 0;
  for (const file of readdirSync(folder)) {
    for (const { name, steps } of parse(readFileSync(new URL(file, folder), "utf8")).scenarios) {
      await t.test(`${file}: ${name}`, (t) => replay(t, hub, `r${++count}`, steps, [...bits]));
    }
  }
  assert.ok(count > 0);
});
