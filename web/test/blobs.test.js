import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { blobSuite } from "./support/blob-suite.js";
import { launch, openProfile, serve } from "./support/browser.js";
import { openClient, scratch, startHub } from "./support/hub.js";
import { noise } from "./support/store-model.js";

let [browser, site] = [];
before(async () => {
  [browser, site] = await Promise.all([launch(), serve("blobs.js")]);
});
after(async () => {
  await browser.close();
  site.close();
});

async function openRoom(t, options) {
  const client = await openClient(t, options);
  return { client, room: await client.room("r") };
}

const bytesOf = async (blob) => new Uint8Array(await blob.arrayBuffer());

async function runInTab(t, name, hub, ledStores) {
  const { openTab } = await openProfile(t, browser, site);
  if (ledStores.length > 0) {
    await (await openTab()).evaluate(
      async ([stores, hub]) => {
        globalThis.leaders = await Promise.all(stores.map((store) => openRoom(store, hub)));
      },
      [ledStores, hub.url],
    );
  }
  const page = await openTab();
  await page.exposeFunction("stopHub", hub.stop);
  await page.exposeFunction("startHub", hub.start);
  await page.evaluate((it) => runCase(...it), [name, hub.url]);
}

const places = {
  "in Node"(t, name, hub) {
    const folder = scratch(t);
    const open = (store, options) =>
      openRoom(t, { store: join(folder, store), hub: hub.url, ...options });
    return blobSuite[name](open, hub);
  },
  "in the leading tab": (t, name, hub) => runInTab(t, name, hub, []),
  "in another tab": (t, name, hub) => runInTab(t, name, hub, ["one", "two"]),
};

for (const [place, run] of Object.entries(places)) {
  for (const name of Object.keys(blobSuite)) {
    test(`${place}, ${name}`, { timeout: 60_000 }, async (t) => run(t, name, await startHub(t)));
  }
}

test("a tab's blob reaches Node, though the leading tab closes before it is sent", async (t) => {
  const hub = await startHub(t);
  await hub.stop();
  const { openTab } = await openProfile(t, browser, site);
  const [leader, other] = [await openTab(), await openTab()];
  for (const page of [leader, other]) {
    await page.evaluate(async (hub) => {
      Object.assign(globalThis, await openRoom("one", hub));
    }, hub.url);
  }
  const blob = await other.evaluate(async () => {
    const blob = await room.blobs.add(noise(2_000_000));
    globalThis.save = room.edit((tx) => tx.putBlob("k", blob));
    await save.stored();
    return blob;
  });
  assert.equal(await leader.evaluate((blob) => room.blobs.has(blob), blob), true);
  await leader.close();
  await hub.start();
  assert.equal((await other.evaluate(() => save.outcome())).status, "accepted");
  const { room } = await openRoom(t, { hub: hub.url });
  assert.deepEqual(await bytesOf(await room.blobs.get(blob)), noise(2_000_000));
});

test("a save whose blob is over the hub's limit comes back, and its draft keeps the blob", async (t) => {
  const hub = await startHub(t, { flags: ["--max-blob-bytes", "1000"] });
  const store = scratch(t);
  const offline = await openRoom(t, { store });
  const blob = await offline.room.blobs.add(noise(1001));
  await offline.client.close();
  const { client, room } = await openRoom(t, { store, hub: hub.url });
  const { status, draft } = await room.edit((tx) => tx.putBlob("k", blob)).outcome();
  assert.deepEqual(
    [status, draft.reason.code, room.get("k")],
    ["returned", "too_large", undefined],
  );
  await assert.rejects(room.blobs.upload(blob), { name: "SynclineError" });
  await client.close();
  const later = await openRoom(t, { store, timing: { blobGrace: 1 } });
  await later.client.collectBlobs();
  assert.deepEqual(await bytesOf(await later.room.blobs.get(blob)), noise(1001));
});

test("a stored copy that is damaged fails its reading, and is then fetched again", async (t) => {
  const [hub, store] = [await startHub(t), scratch(t)];
  const { room } = await openRoom(t, { store, hub: hub.url });
  const blob = await room.blobs.add(noise(1000));
  await room.edit((tx) => tx.putBlob("k", blob)).outcome();
  const file = fs.readdirSync(store, { recursive: true }).find((path) => path.endsWith(blob.blob));
  for (const damage of [noise(1000, 2), noise(10)]) {
    fs.writeFileSync(join(store, file), damage);
    await assert.rejects(room.blobs.get(blob), { code: "storage", message: /damaged/ });
    assert.deepEqual(await bytesOf(await room.blobs.get(blob)), noise(1000));
  }
});

test("without a hub, a blob that is not here fails at once", async (t) => {
  const { room } = await openRoom(t);
  await assert.rejects(room.blobs.get({ blob: `${"0".repeat(64)}-5` }), { code: "no_hub" });
  await assert.rejects(room.blobs.upload(await room.blobs.add("here")), { code: "no_hub" });
});
