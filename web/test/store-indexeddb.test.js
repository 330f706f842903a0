import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { isFirefox, launch, openProfile, serve } from "./support/browser.js";
import { openDiskProfile } from "./support/disk-profile.js";
import { scratch } from "./support/hub.js";
import { storeSuite } from "./support/store-suite.js";

const needsDevTools = { skip: isFirefox };
let browser;
let site;

before(async () => {
  [browser, site] = await Promise.all([launch(), serve("store.js")]);
});

after(async () => {
  await browser?.close();
  site?.close();
});

async function openTabs(t, count) {
  const { openTab } = await openProfile(t, browser, site);
  const tabs = [];
  while (tabs.length < count) tabs.push(await openTab());
  return tabs;
}

async function devTools(page) {
  const session = await page.context().newCDPSession(page);
  return (method, fields) => session.send(method, { origin: new URL(site.url).origin, ...fields });
}

test("the suite of every store", async (t) => {
  // Only on a disk does Chromium keep large values in files, and read them apart.
  const profile = isFirefox ? openProfile(t, browser, site) : openDiskProfile(t, scratch(t), site);
  const page = await (await profile).openTab();
  for (const name of Object.keys(storeSuite)) {
    await t.test(name, () => page.evaluate((name) => kit.runCase(name), name));
  }
});

test("rooms and blobs work in a worker", async (t) => {
  const [page] = await openTabs(t, 1);
  const names = Object.keys(storeSuite).filter((name) => name.includes("across openings"));
  const results = await page.evaluate(async (names) => {
    const worker = new Worker("page.js", { type: "module" });
    const results = [];
    for (const name of names) {
      worker.postMessage(name);
      results.push(
        (await new Promise((resolve) => worker.addEventListener("message", resolve))).data,
      );
    }
    return results;
  }, names);
  assert.deepEqual(results, ["passed", "passed"]);
});

test("a claim fences every earlier writer, with its notes", async (t) => {
  const [page] = await openTabs(t, 1);
  await page.evaluate(async () => {
    const { open, write, same, failure, contentsOf } = kit;
    const stores = [await open("s"), await open("s"), await open("s")];
    same((await failure(stores[0].commit([write("a", "unclaimed")]))).code, "in_use");
    for (const [at, store] of stores.entries()) {
      same(await store.claim(), at + 1);
      const notes = new Map([[`n${at}`, "set"]]).set(`n${at - 2}`, undefined);
      await store.commit([write("a", `${at}`, `x=${at}`)], notes);
    }
    for (const store of [stores[0], stores[1], stores[0]]) {
      const late = store.commit([write("a", "late", "x=late")], new Map([["late", "set"]]));
      same((await failure(late)).code, "in_use");
    }
    same(await contentsOf(stores[0]), { a: ["2", "x=0", "x=1", "x=2"] });
    same([...(await stores[0].notes()).keys()], ["n1", "n2"]);
    same((await Promise.all(stores.map((store) => store.claim()))).sort(), [4, 5, 6]);
  });
});

test("a tab that claims from a busy writer finds just the commits that resolved", async (t) => {
  const tabs = await openTabs(t, 2);
  let writing;
  for (let round = 0; round < 8; round++) {
    const tab = tabs[round % 2];
    const found = await tab.evaluate(async () => {
      kit.store ??= await kit.open("s");
      await kit.store.claim();
      return Object.keys(kit.cellsOf(await kit.store.load("a"))).length;
    });
    assert.deepEqual(await (writing ?? [0, "in_use"]), [found, "in_use"]);
    if (round === 7) break;
    writing = tab.evaluate(async (count) => {
      try {
        for (; ; count++) await kit.store.commit([kit.write("a", "", `k${count}=`)]);
      } catch (error) {
        return [count, error.code];
      }
    }, found);
  }
});

test("a fold that a claim overtakes writes nothing", async (t) => {
  const [page] = await openTabs(t, 1);
  await page.evaluate(async () => {
    const { open, openWriter, write, same, codec } = kit;
    const old = await openWriter("s", { ...codec, fold: () => kit.bytes("stale=1") });
    const next = await open("s");
    await old.commit([write("a", "", "x=1")]);
    // The claim reads before the fold does, so it also writes first.
    await Promise.all([old.commit([write("a", "", "y=".padEnd(300_000, "."))]), next.claim()]);
    await old.close();
    same(Object.keys(kit.cellsOf(await next.load("a"))), ["x", "y"]);
  });
});

test("a tab that is paused in a commit holds up no other", needsDevTools, async (t) => {
  const [paused, other] = await openTabs(t, 2);
  const session = await paused.context().newCDPSession(paused);
  await session.send("Debugger.enable");
  const hasPaused = new Promise((resolve) => session.once("Debugger.paused", resolve));
  const resumed = paused.evaluate(async () => {
    const store = await kit.openWriter("s");
    const commit = store.commit([kit.write("a", "1", "x=1")]);
    // biome-ignore lint/suspicious/noDebugger: this is where the test pauses the tab
    debugger;
    await commit;
    return (await kit.failure(store.commit([kit.write("a", "late")]))).code;
  });
  await hasPaused;
  const contents = await other.evaluate(async () => {
    const store = await kit.openWriter("s");
    await store.commit([kit.write("a", "2", "x=2")]);
    return kit.contentsOf(store);
  });
  await session.send("Debugger.resume");
  assert.deepEqual([contents, await resumed], [{ a: ["2", "x=1", "x=2"] }, "in_use"]);
});

test("tabs that race on one blob leave one whole copy, or none", async (t) => {
  const [page] = await openTabs(t, 1);
  await page.evaluate(async () => {
    const { open, same, noise, nameOf, streamOf, countRows } = kit;
    const [one, two, three] = [await open("s"), await open("s"), await open("s")].map(
      (s) => s.blobs,
    );
    const content = noise(1000);
    const blob = nameOf(content);
    const download = async (blobs, step) => {
      for (let held = 0; held !== "whole"; ) {
        held = await blobs.put("a", blob, held, content.subarray(held, held + step), 1000);
      }
    };
    await Promise.all([download(one, 70), download(two, 110)]);
    same(await three.get("a", blob, 0, 1000), content);
    const add = (blobs) => blobs.add("a", streamOf(content), 1000);
    const [read] = await Promise.all([one.get("a", blob, 0, 1000), add(two), add(three)]);
    same(read, content);
    same([await countRows("s", "blobs"), await countRows("s", "chunks")], [1, 1]);
    same((await Promise.all([one, two].map((it) => it.remove("a", blob, 0)))).sort(), [
      false,
      true,
    ]);
    same(await countRows("s", "chunks"), 0);
  });
});

test("what a closed tab was adding is swept after a day", async (t) => {
  const [closed, other] = await openTabs(t, 2);
  await closed.evaluate(async () => {
    const { blobs } = await kit.open("s");
    await new Promise((resolve) => {
      const start = (controller) => controller.enqueue(kit.noise(1 << 20));
      blobs.add("a", new ReadableStream({ start, pull: resolve }, { highWaterMark: 0 }), 1e7);
    });
  });
  await closed.close();
  await other.evaluate(async () => {
    const { blobs } = await kit.open("s");
    const now = Date.now();
    const rows = [];
    for (const days of [0, 2, 4]) {
      Date.now = () => now + days * 86_400_000;
      kit.same(await blobs.unused(0), []);
      rows.push([await kit.countRows("s", "blobs"), await kit.countRows("s", "chunks")].join());
    }
    kit.same(rows, ["1,4", "1,0", "0,0"]);
  });
});

test("newer code upgrades the store, whether or not anyone listens", async (t) => {
  const [page] = await openTabs(t, 1);
  await page.evaluate(async () => {
    const { open, openWriter, openRaw, write, same, failure, FORMAT } = kit;
    const [writer, idle] = [await openWriter("s"), await open("s")];
    writer.onOutdated = () => writer.commit([write("a", "last")]).then(() => writer.close());
    const newer = await openRaw("s", FORMAT + 1);
    const head = newer.transaction("heads").objectStore("heads").get("a");
    same(kit.text(await kit.settled(head)), "last");
    same([writer.status().problem, idle.status().problem], ["outdated", "outdated"]);
    same((await failure(idle.heads())).code, "outdated");
    same((await failure(open("s"))).code, "outdated");
  });
});

test("someone else's database is refused, and left as it was", async (t) => {
  const [page] = await openTabs(t, 1);
  await page.evaluate(async () => {
    for (const version of [1, 7]) {
      const name = `theirs ${version}`;
      (await kit.openRaw(name, version, (database) => database.createObjectStore("own"))).close();
      const { code, message } = await kit.failure(kit.open(name));
      kit.same([code, message.includes(name)], ["invalid_argument", true]);
      const database = await kit.openRaw(name);
      kit.same([database.version, ...database.objectStoreNames], [version, "own"]);
    }
  });
});

test("opening does not wait for the answer about persistence, and then shows it", async (t) => {
  const [page] = await openTabs(t, 1);
  const statuses = await page.evaluate(async () => {
    const answer = Promise.withResolvers();
    navigator.storage.persist = () => answer.promise;
    const store = await kit.open("s");
    const first = store.status();
    answer.resolve(true);
    await new Promise((resolve) => Object.assign(store, { onStatus: resolve }));
    return [first, store.status()];
  });
  assert.deepEqual(statuses, [{ persistent: false }, { persistent: true }]);
});

test(
  "a full quota shows until a commit succeeds, and blobs can still go",
  needsDevTools,
  async (t) => {
    const [page] = await openTabs(t, 1);
    const send = await devTools(page);
    // Chromium remembers for a while how much space was free, so the quota is set first.
    await send("Storage.overrideQuotaForOrigin", { quotaSize: 1_000_000 });
    await page.evaluate(async () => {
      const { same, failure, noise, streamOf } = kit;
      const store = await kit.openWriter("s");
      const blob = await store.blobs.add("a", streamOf(noise(1000)), 1000);
      Object.assign(kit, { store, blob, problems: [] });
      store.onStatus = () => kit.problems.push(store.status().problem ?? "none");
      kit.writes = [{ ...kit.write("a", "1"), record: noise(2_000_000) }];
      const { code, message } = await failure(store.commit(kit.writes));
      same([code, /quota/.test(message), await store.heads()], ["storage", true, []]);
      same((await failure(store.blobs.add("a", streamOf(noise(3e6)), 3e6))).code, "storage");
    });
    await send("Storage.overrideQuotaForOrigin", { quotaSize: 1 });
    await page.evaluate(async () => {
      const { same, store, blob } = kit;
      await kit.failure(store.commit(kit.writes));
      await kit.failure(store.commit([kit.write("a", "small")]));
      same(await store.blobs.get("a", blob, 0, 1000), kit.noise(1000));
      same([await store.blobs.remove("a", blob, 0), await store.blobs.list("a")], [true, []]);
    });
    await send("Storage.overrideQuotaForOrigin");
    await page.evaluate(async () => {
      await kit.store.commit(kit.writes);
      kit.same([kit.problems, (await kit.store.load("a")).length], [["full", "none"], 1]);
    });
  },
);

const deletions = {
  "the browser": async (page) =>
    (await devTools(page))("Storage.clearDataForOrigin", { storageTypes: "indexeddb" }),
  "the app": (page) => page.evaluate(() => kit.settled(indexedDB.deleteDatabase("s"))),
};

for (const [who, remove] of Object.entries(deletions)) {
  const options = who === "the browser" ? needsDevTools : {};
  test(`a store that ${who} deletes fails, and its successor says so`, options, async (t) => {
    const [page] = await openTabs(t, 1);
    await page.evaluate(async () => {
      kit.store = await kit.openWriter("s");
      await kit.store.commit([kit.write("a", "1", "x=1")]);
      kit.changed = new Promise((resolve) => Object.assign(kit.store, { onStatus: resolve }));
    });
    await remove(page);
    await page.evaluate(async () => {
      const { store, same, write, failure } = kit;
      await kit.changed;
      same(store.status().problem, "evicted");
      // Chromium also closes what is opened while it is still deleting.
      const open = () =>
        kit.openWriter("s").catch((error) => {
          if (!error.message.includes("The connection was closed")) throw error;
          return open();
        });
      const successor = await open();
      same((await failure(store.commit([write("a", "2", "x=2")]))).code, "storage");
      same((await failure(store.claim())).code, "storage");
      await successor.commit([write("b", "1")]);
      same(
        [successor.status().problem, await kit.contentsOf(successor)],
        ["evicted", { b: ["1"] }],
      );
      same((await kit.open("s")).status().problem, undefined);
    });
  });
}
