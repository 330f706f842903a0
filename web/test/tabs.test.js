import assert from "node:assert/strict";
import { test } from "node:test";
import { seeded, startHub } from "./support/hub.js";
import { chromiumOnly, kill, openUser, shows, sync, type } from "./support/tabs.js";

/** No link comes back by a retry. */
const timing = { firstRetry: 600_000, longestRetry: 600_000 };

test("two browsers edit apart and together, through reloads", async (t) => {
  const hub = await startHub(t);
  const [ada, bob] = [await openUser(t, { hub: hub.url }), await openUser(t, { hub: hub.url })];
  const [one, two] = [await ada.tab(), await bob.tab()];
  const outcome = await one.evaluate(() => room.edit((tx) => tx.text("t").push("😀")).outcome());
  assert.deepEqual(outcome, { status: "accepted", epoch: 1 });
  await shows(two, "t", "😀");

  await hub.stop();
  await type(one, " one");
  await two.evaluate(() => room.edit((tx) => tx.text("t").insert(0, "two ")).stored());
  await ada.reload(one);
  const offline = await one.evaluate(() => [room.get("t"), room.isReady, client.status().pending]);
  assert.deepEqual(offline, ["😀 one", true, 1]);

  await hub.start();
  for (const page of [one, two]) await shows(page, "t", "two 😀 one");
  await one.evaluate(() => client.waitFor(({ state }) => state === "synced"));
  assert.deepEqual(hub.dump("r"), { t: "two 😀 one" });
});

test("the link is back as soon as the network or the tab is", chromiumOnly, async (t) => {
  const hub = await startHub(t);
  const user = await openUser(t, { hub: hub.url, timing });
  const [first, second] = [await user.tab(), await user.tab()];
  const disconnected = () => second.evaluate(() => client.waitFor((it) => it.unreachable));
  await sync(second);
  await user.context.setOffline(true);
  await disconnected();
  await type(first, "a");
  await user.context.setOffline(false);
  await sync(first);

  await hub.stop();
  await disconnected();
  await type(second, "b");
  await hub.start();
  await second.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await sync(second);
  assert.deepEqual(hub.dump("r"), { t: "ab" });
});

test("tabs see each other's edits offline, and share one link", async (t) => {
  const hub = await startHub(t);
  await hub.stop();
  const user = await openUser(t, { hub: hub.url });
  const tabs = [await user.tab(), await user.tab(), await user.tab()];
  const dialling = new Set();
  for (const page of tabs) {
    await page.exposeFunction("dialled", () => dialling.add(page));
    await page.evaluate(() => {
      globalThis.WebSocket = class extends WebSocket {
        constructor(url) {
          super(url);
          dialled();
        }
      };
    });
  }
  for (const [index, page] of tabs.entries()) {
    await shows(page, "t", index > 0 ? "012".slice(0, index) : undefined);
    await type(page, String(index));
  }
  await shows(tabs[0], "t", "012");
  while (dialling.size === 0) await tabs[0].waitForTimeout(20);
  await hub.start();
  await sync(tabs[2]);
  assert.deepEqual([hub.dump("r"), dialling.size], [{ t: "012" }, 1]);
});

test("a refused save comes back in its tab, and every tab has the draft", async (t) => {
  const hub = await startHub(t);
  const user = await openUser(t, { hub: hub.url });
  const [first, second] = [await user.tab(), await user.tab()];
  await type(first, "ab");
  await shows(second, "t", "ab");
  const [refused, next, origins] = await second.evaluate(async () => {
    const origins = new Set();
    room.watchCell("t", ([{ origin }]) => origins.add(origin), { initial: false });
    const refused = room.edit((tx) => {
      tx.text("t").insert(1, "X");
      tx.expect("seat", { ifPresent: true });
    });
    const next = room.edit((tx) => tx.text("t").push("c"));
    return [await refused.outcome(), await next.outcome(), [...origins]];
  });
  assert.deepEqual([refused.draft.reason.code, next.status], ["condition_failed", "accepted"]);
  assert.ok(origins.includes("rollback"));
  for (const page of [first, second]) await shows(page, "t", "abc");

  const retried = await first.evaluate(async () => {
    await room.edit((tx) => tx.put("seat", 1)).outcome();
    return (await room.retryDraft(room.drafts()[0])).outcome();
  });
  assert.equal(retried.status, "accepted");
  await shows(second, "t", "aXbc");
  assert.deepEqual(await second.evaluate(() => room.drafts()), []);
});

test("a call from any tab gets its result, and kept work is a draft in all", async (t) => {
  const user = await openUser(t, { hub: (await startHub(t, { rules: true })).url });
  const [first, second] = [await user.tab(), await user.tab()];
  const [{ result }, orders] = await second.evaluate(async () => {
    await room.keep((tx) => tx.put("later", 1));
    const save = room.call("open_order", "tea", (tx) => tx.put("orders/new", "tea"));
    return [await save.outcome(), room.entries("orders/")];
  });
  assert.deepEqual([result, orders], [1, [["orders/1", "tea"]]]);
  await shows(first, "orders/1", "tea");
  const kept = await first.evaluate(() => [room.drafts()[0].reason.refusal, room.has("later")]);
  assert.deepEqual(kept, ["kept", false]);
});

test("a tab undoes its own edits, and not another tab's", async (t) => {
  const user = await openUser(t, { hub: (await startHub(t)).url });
  const [first, second] = [await user.tab(), await user.tab()];
  await second.evaluate(() => {
    globalThis.undo = room.undoManager({ prefixes: [""] });
    room.edit((tx) => tx.put("k", 1));
    undo.endGroup();
  });
  await type(second, "mine");
  await shows(first, "t", "mine");
  await type(first, " theirs");
  await shows(second, "t", "mine theirs");
  const undone = await second.evaluate(() =>
    Promise.all([undo.undo().save.outcome(), undo.undo().save.outcome()]),
  );
  assert.deepEqual([undone[0].status, undone[1].status], ["accepted", "accepted"]);
  await shows(first, "t", " theirs");
  await shows(first, "k", undefined);
});

test("a save's outcome and a presence outlive the leading tab", async (t) => {
  const hub = await startHub(t);
  await hub.stop();
  const [ada, bob] = [await openUser(t, { hub: hub.url }), await openUser(t, { hub: hub.url })];
  const [first, second, peer] = [await ada.tab(), await ada.tab(), await bob.tab()];
  await second.evaluate(() => {
    room.presence.set({ name: "Ada" });
    globalThis.save = room.edit((tx) => tx.add("n", 1));
    return save.stored();
  });
  await first.close();
  await hub.start();
  assert.deepEqual(await second.evaluate(() => save.outcome()), { status: "accepted", epoch: 1 });
  await peer.waitForFunction(() => room.presence.others()[0]?.state.name === "Ada");
});

const mishaps = {
  closed: { strike: (page) => page.close() },
  reloaded: { strike: (page) => page.reload() },
  killed: { options: chromiumOnly, strike: kill },
  frozen: {
    options: chromiumOnly,
    async strike(page) {
      const tools = await page.context().newCDPSession(page);
      await tools.send("Page.setWebLifecycleState", { state: "frozen" });
      return () => tools.send("Page.setWebLifecycleState", { state: "active" });
    },
  },
  "halted without notice": {
    options: chromiumOnly,
    async strike(page) {
      const tools = await page.context().newCDPSession(page);
      const paused = new Promise((resolve) => tools.once("Debugger.paused", resolve));
      await tools.send("Debugger.enable");
      await tools.send("Debugger.pause");
      await paused;
      return () => tools.detach();
    },
  },
};

for (const [how, { strike, options = {} }] of Object.entries(mishaps)) {
  test(`no stored save is lost or doubled when busy tabs are ${how}`, options, async (t) => {
    const [hub, random] = [await startHub(t), seeded(how.length)];
    const user = await openUser(t, { hub: hub.url });
    const [stored, tabs] = [new Set(), []];
    let [opened, progressed] = [0, () => {}];
    const addTab = async () => {
      const page = await user.tab();
      await page.exposeFunction("wasStored", (token) => progressed(stored.add(token), page));
      await page.evaluate(
        (first) => {
          globalThis.typing = (async () => {
            for (let code = first; !globalThis.isDone; code++) {
              const token = String.fromCodePoint(code);
              const save = room.edit((tx) => {
                tx.text("t").insert((code * 7) % (tx.text("t").length + 1), token);
                tx.add("n", 1);
              });
              save.stored().then(() => wasStored(token));
              if (code % 3 === 0) await save.stored();
            }
          })();
        },
        0x1000 + 0x2000 * opened++,
      );
      tabs.push(page);
    };
    const progress = (page, count) =>
      new Promise((resolve) => {
        progressed = (_, from) => from === page && --count === 0 && resolve();
      });

    await addTab();
    await addTab();
    // The oldest tab leads. The first falls offline, and the second online.
    for (const change of [hub.stop, hub.start]) {
      await change();
      await progress(tabs[0], 3 + random(10));
      const struck = tabs.shift();
      const wake = await strike(struck);
      await progress(tabs[0], 6);
      if (typeof wake === "function") await wake().then(() => tabs.push(struck));
      else await addTab();
    }
    for (const page of tabs) {
      await page.evaluate(async () => {
        globalThis.isDone = true;
        await typing;
        await room.sync();
      });
    }
    const { t: text, n } = hub.dump("r");
    assert.deepEqual([text.length, new Set(text).size], [n, n]);
    assert.deepEqual(
      [...stored].filter((token) => !text.includes(token)),
      [],
    );
    for (const page of tabs) {
      await shows(page, "t", text);
      assert.deepEqual(await page.evaluate(() => room.drafts()), []);
    }
  });
}

test("newer code upgrades the store while older tabs are open, which store their last saves", async (t) => {
  const user = await openUser(t);
  const [first, second, newer] = [await user.tab(), await user.tab(), await user.openTab()];
  await second.evaluate(() => {
    globalThis.ended = (async () => {
      const saves = [];
      const code = await failureOf(async () => {
        for (;;) {
          saves.push(room.edit((tx) => tx.add("n", 1)).stored());
          await new Promise((resolve) => setTimeout(resolve));
        }
      });
      return Promise.all(saves).then(() => code);
    })();
  });
  const version = await newer.evaluate(
    () =>
      new Promise((resolve) => {
        indexedDB.open("notes", 2).onsuccess = ({ target }) => resolve(target.result.version);
      }),
  );
  assert.deepEqual([version, await second.evaluate(() => ended)], [2, "outdated"]);
  const { storage, needsAttention } = await first.evaluate(() => client.status());
  assert.deepEqual([storage.problem, needsAttention], ["outdated", true]);
  assert.equal(await newer.evaluate(() => failureOf(start)), "outdated");
});

test("a tab for another hub is refused, and one with a fresher token lends it", async (t) => {
  const hub = await startHub(t, { keys: true });
  const user = await openUser(t, { hub: hub.url });
  const first = await user.tab({ token: "stale" });
  await first.evaluate(() => client.waitFor(({ unauthorized }) => unauthorized?.isPaused));
  await type(first, "a");
  const stranger = await user.openTab();
  assert.equal(await stranger.evaluate(() => failureOf(start)), "in_use");
  await user.tab({ token: hub.token("ada", "--write", "*") });
  await first.evaluate(() => client.waitFor(({ state }) => state === "synced"));
});
