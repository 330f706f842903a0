// IndexedDB, as an app meets it: through `Client`, with the real core and a real hub.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { isFirefox, launch, openProfile, serve } from "./support/browser.js";
import { openDiskProfile } from "./support/disk-profile.js";
import { scratch, startHub } from "./support/hub.js";

const chromiumOnly = { skip: isFirefox };

let [browser, site] = [];
before(async () => {
  [browser, site] = await Promise.all([launch(), serve("store-client.js")]);
});
after(async () => {
  await browser.close();
  site.close();
});

const start = (page, options) => page.evaluate((options) => start(options), options);
const problemIs = (page, problem) =>
  page.evaluate((it) => client.waitFor(({ storage }) => storage.problem === it), problem);

async function devTools(page) {
  const session = await page.context().newCDPSession(page);
  return (method, fields) => session.send(method, { origin: new URL(site.url).origin, ...fields });
}

test("a save is stored when a strict transaction has completed", async (t) => {
  const page = await (await openProfile(t, browser, site)).openTab();
  await start(page);
  const events = await page.evaluate(async () => {
    await room.edit((tx) => tx.add("count", 1)).stored();
    const [events, begin] = [[], IDBDatabase.prototype.transaction];
    IDBDatabase.prototype.transaction = function (...args) {
      const transaction = begin.apply(this, args);
      const { mode, durability, objectStoreNames } = transaction;
      if (mode === "readwrite" && objectStoreNames.contains("records")) {
        transaction.addEventListener("complete", () => events.push(durability));
      }
      return transaction;
    };
    await room.edit((tx) => tx.add("count", 1)).stored();
    return [...events, "stored"];
  });
  assert.deepEqual(events, ["strict", "stored"]);
});

test(
  "a private window asks for persistence, and shows that it has none",
  chromiumOnly,
  async (t) => {
    const page = await (await openProfile(t, browser, site)).openTab();
    const seen = await page.evaluate(async () => {
      const [answers, persist] = [[], navigator.storage.persist.bind(navigator.storage)];
      navigator.storage.persist = () => answers[answers.push(persist()) - 1];
      await start();
      return [await Promise.all(answers), client.status().storage];
    });
    assert.deepEqual(seen, [[false], { persistent: false }]);
  },
);

test("a page that may not use IndexedDB is told so", async (t) => {
  const page = await (await openProfile(t, browser, site)).openTab();
  const { code, message } = await page.evaluate(() => {
    indexedDB.open = () => {
      throw new DOMException("The user denied access", "SecurityError");
    };
    return failure(start());
  });
  assert.equal(code, "storage");
  assert.match(message, /"notes" in IndexedDB: The user denied access/);
});

test(
  "a large room and a blob outlast the browser, on a persistent disk",
  chromiumOnly,
  async (t) => {
    const folder = scratch(t);
    const first = await openDiskProfile(t, folder, site);
    let page = await first.openTab();
    await (await devTools(page))("Browser.grantPermissions", { permissions: ["durableStorage"] });
    await start(page);
    await page.evaluate(async () => {
      await client.waitFor(({ storage }) => storage.persistent);
      for (let seed = 1; seed <= 5; seed++) {
        await room.edit((tx) => tx.put(`k${seed}`, noise(100_000, seed))).stored();
      }
      const blob = await room.blobs.add(noise(1_500_000));
      await room.edit((tx) => tx.putBlob("file", blob)).stored();
    });
    await first.context.close();
    page = await (await openDiskProfile(t, folder, site)).openTab();
    await start(page);
    const { pending, storage } = await page.evaluate(async () => {
      for (let seed = 1; seed <= 5; seed++) same(room.get(`k${seed}`), noise(100_000, seed));
      const file = await room.blobs.get(room.get("file"));
      same(new Uint8Array(await file.arrayBuffer()), noise(1_500_000));
      return client.status();
    });
    assert.deepEqual([pending, storage.problem], [6, undefined]);
  },
);

test(
  "a full quota shows in every tab, and the save goes once there is space",
  chromiumOnly,
  async (t) => {
    const hub = await startHub(t);
    const { openTab } = await openProfile(t, browser, site);
    const tabs = [await openTab(), await openTab()];
    const [leader, other] = tabs;
    const send = await devTools(leader);
    await send("Storage.overrideQuotaForOrigin", { quotaSize: 100_000 });
    for (const page of tabs) await start(page, { hub: hub.url });
    const { code, message } = await other.evaluate(() => {
      globalThis.save = room.edit((tx) => {
        tx.put("large", noise(300_000));
        tx.add("count", 1);
      });
      return failure(save.stored());
    });
    assert.deepEqual([code, /quota/.test(message)], ["storage", true]);
    for (const page of tabs) assert.equal((await problemIs(page, "full")).needsAttention, true);
    await send("Storage.overrideQuotaForOrigin");
    for (const page of tabs) await problemIs(page, undefined);
    assert.deepEqual(await other.evaluate(() => save.outcome()), { status: "accepted", epoch: 1 });
    for (const page of tabs) {
      assert.equal(await page.evaluate(() => room.sync().then(() => room.get("count"))), 1);
    }
  },
);

test(
  "an eviction shows in every tab, and after a reload the hub refills the store",
  chromiumOnly,
  async (t) => {
    const hub = await startHub(t);
    const { openTab } = await openProfile(t, browser, site);
    const tabs = [await openTab(), await openTab()];
    for (const page of tabs) await start(page, { hub: hub.url });
    await tabs[1].evaluate(() => room.edit((tx) => tx.add("count", 1)).outcome());
    await tabs[0].evaluate(() => room.sync());
    await (await devTools(tabs[0]))("Storage.clearDataForOrigin", { storageTypes: "indexeddb" });
    for (const page of tabs) {
      assert.equal((await problemIs(page, "evicted")).needsAttention, true);
      const saving = async () =>
        failure((async () => room.edit((tx) => tx.add("lost", 1)).stored())());
      assert.equal((await page.evaluate(saving)).code, "storage");
      assert.deepEqual(await page.evaluate(() => room.entries()), [["count", 1]]);
    }
    // The leading tab stays open on the store that has gone.
    await tabs[1].reload();
    await start(tabs[1], { hub: hub.url });
    const seen = await tabs[1].evaluate(async () => {
      await room.edit((tx) => tx.add("count", 1)).stored();
      await room.sync();
      return [room.entries(), client.status().storage.problem];
    });
    assert.deepEqual(seen, [[["count", 2]], "evicted"]);
  },
);

test("a database of a newer format is refused by name, and left as it is", async (t) => {
  const page = await (await openProfile(t, browser, site)).openTab();
  await start(page);
  const [{ code, message }, before, after] = await page.evaluate(async () => {
    await room.edit((tx) => tx.add("count", 1)).stored();
    await client.close();
    const before = await dump(2);
    return [await failure(start()), before, await dump()];
  });
  assert.deepEqual([code, after], ["outdated", before]);
  assert.match(message, /"notes" has format 2/);
});

test("a database of format 1 opens with its cells, queue, draft and blob", async (t) => {
  const sample = readFileSync(new URL("samples/v1-indexeddb.json", import.meta.url), "utf8");
  const page = await (await openProfile(t, browser, site)).openTab();
  await page.evaluate((sample) => restore(sample), sample);
  await start(page);
  const seen = await page.evaluate(async () => ({
    cells: ["title", "body", "likes"].map((key) => room.get(key)),
    notes: room.html("notes"),
    file: await (await room.blobs.get(room.get("file"))).text(),
    drafts: room.drafts().map(({ edits }) => edits[0].value),
    pending: client.status().pending,
  }));
  assert.deepEqual(seen, {
    cells: ["Plan", "Hello 😀!", 3],
    notes: "<p><strong>Buy</strong> tea</p>",
    file: "The attachment",
    drafts: ["Other"],
    pending: 2,
  });
});
