// What a tab does before it has heard of something: another's edit, a refusal, or a change of lead.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openClient, startHub } from "./support/hub.js";
import { chromiumOnly, kill, openUser, shows, sync, type } from "./support/tabs.js";

/** Runs `work`, and kills the leading tab before anything is stored. */
async function whileLeadDies(user, leading, work) {
  const release = await (await user.openTab()).evaluateHandle(() => holdStore());
  await work();
  await leading.evaluate(() => client.heldRooms());
  await kill(leading);
  await release.evaluate((release) => release());
}

test(
  "a draft is retried or discarded once, though the leading tab dies",
  chromiumOnly,
  async (t) => {
    const hub = await startHub(t);
    const user = await openUser(t, { hub: hub.url });
    const [first, second] = [await user.tab(), await user.tab()];
    await second.evaluate(async () => {
      await room.keep((tx) => tx.add("n", 1));
      await room.keep((tx) => tx.add("n", 10));
    });
    await whileLeadDies(user, first, () =>
      second.evaluate(() => {
        const [one, ten] = room.drafts();
        globalThis.amended = Promise.all([room.retryDraft(one), room.discardDraft(ten)]);
      }),
    );
    const ended = await second.evaluate(async () => [
      await (await amended)[0].outcome(),
      room.drafts(),
    ]);
    assert.deepEqual([...ended, hub.dump("r")], [{ status: "accepted", epoch: 1 }, [], { n: 1 }]);
  },
);

test("a save that the next leading tab has made again can be undone", chromiumOnly, async (t) => {
  const user = await openUser(t);
  const [first, second] = [await user.tab(), await user.tab()];
  await type(second, "ab");
  await whileLeadDies(user, first, () =>
    second.evaluate(() => {
      globalThis.undo = room.undoManager({ prefixes: [""] });
      globalThis.save = room.edit((tx) => tx.text("t").push("cd"));
    }),
  );
  const texts = await second.evaluate(async () => {
    await save.stored();
    const before = room.get("t");
    await undo.undo().save.stored();
    return [before, room.get("t")];
  });
  assert.deepEqual(texts, ["abcd", "ab"]);
});

test("typing next to a refused character lands, though its tab has not heard of the refusal", async (t) => {
  const hub = await startHub(t);
  const user = await openUser(t, { hub: hub.url });
  await user.tab();
  const page = await user.tab();
  await type(page, "ab");
  await sync(page);
  await page.evaluate(async () => {
    const refused = room.edit((tx) => {
      tx.text("t").insert(1, "X");
      tx.expect("seat", { ifPresent: true });
    });
    await refused.stored();
    // Busy, so that it hears nothing. If the hub is slower than this, the host rebases as ever.
    for (const end = Date.now() + 500; Date.now() < end; );
    globalThis.next = room.edit((tx) => tx.text("t").insert(2, "cd"));
  });
  assert.equal((await page.evaluate(() => next.outcome())).status, "accepted");
  await shows(page, "t", "acdb");
});

test("an edit does not land in a cell that another tab has made in place of its own", async (t) => {
  const hub = await startHub(t);
  const page = await (await openUser(t, { hub: hub.url })).tab();
  const [codes, cells] = await page.evaluate(async (hub) => {
    const one = room;
    await start({ hub });
    await one.edit((tx) => [tx.text("t").push("old"), tx.add("n", 10)]).outcome();
    await room.sync();
    one.edit((tx) => [tx.delete("t"), tx.move("n", "moved")]);
    one.edit((tx) => tx.text("t").push("new"));
    const late = [room.edit((tx) => tx.delete("t")), room.edit((tx) => tx.add("n", 1))];
    const outcomes = await Promise.all(late.map((save) => save.outcome()));
    await room.sync();
    return [outcomes.map(({ draft }) => draft?.reason.code), room.entries()];
  }, hub.url);
  assert.deepEqual(codes, ["dead_generation", "dead_generation"]);
  assert.deepEqual(Object.fromEntries(cells), { moved: 10, t: "new" });
});

test("a full queue stops a tab's edits", async (t) => {
  const page = await (await openUser(t, { limits: { queueBytes: 20_000 } })).tab();
  const ended = await page.evaluate(async () => {
    const code = await failureOf(async () => {
      for (let key = 0; key < 200; key++)
        await room.edit((tx) => tx.put(`${key}`, "x".repeat(1000))).stored();
    });
    return [code, room.drafts().length, client.status().pending === room.keys().length];
  });
  assert.deepEqual(ended, ["queue_full", 0, true]);
});

test("the latest token and a list of rooms outlive the leading tab", async (t) => {
  const hub = await startHub(t, { keys: true });
  const user = await openUser(t, { hub: hub.url, token: "stale" });
  const [first, second, third] = [await user.tab(), await user.tab(), await user.tab()];
  await second.evaluate((token) => client.reauthorize(token), hub.token("ada", "--write", "*"));
  await type(third, "a");
  await sync(third);
  await third.evaluate(
    () =>
      new Promise((resolve) => {
        globalThis.changes = [];
        client.watchRooms("", ({ type, name }) => changes.push(name ?? type) === 2 && resolve());
      }),
  );
  await first.close();
  await third.evaluate(async () => (await client.room("s")).edit((tx) => tx.add("n", 1)).outcome());
  await third.waitForFunction(() => changes.includes("s"));
  assert.deepEqual(await third.evaluate(() => changes), ["r", "listed", "s"]);
});

test("a room that one tab's adoption lets go of stays open in another", async (t) => {
  const hub = await startHub(t, { keys: true });
  const owner = await openClient(t, { hub: hub.url, token: hub.token("bob", "--write", "*") });
  await (await owner.room("team/x")).edit((tx) => tx.put("k", 1)).outcome();
  await owner.admissions.claim("team/x");
  const user = await openUser(t, { hub: hub.url, token: hub.token("ada", "--write", "r") });
  const [first, second] = [await user.tab(), await user.tab()];
  const request = await first.evaluate(() => client.admissions.request({ write: ["team/x"] }));
  const approved = await owner.admissions.approve(request);
  await first.evaluate(() => {
    globalThis.steps = [];
    client.adoptRooms("team/", ({ type }) => steps.push(type));
  });
  await first.waitForFunction(() => steps.includes("ready"));
  await second.evaluate(async () => {
    globalThis.room = await client.room("team/x");
  });
  await owner.admissions.revoke(approved);
  await first.evaluate((token) => client.reauthorize(token), hub.token("ada", "--write", "r"));
  await first.waitForFunction(() => steps.includes("released"));
  const { status } = await second.evaluate(() => room.edit((tx) => tx.put("k", 2)).outcome());
  assert.equal(status, "returned");
});

test(
  "with no space at all, tabs take over, open and read, and store once there is some",
  chromiumOnly,
  async (t) => {
    const user = await openUser(t);
    const blank = await user.openTab();
    const [tools, { origin }] = [await user.context.newCDPSession(blank), new URL(blank.url())];
    const allow = (quotaSize) =>
      tools.send("Storage.overrideQuotaForOrigin", { origin, quotaSize });
    await allow(100_000);
    const [first, second] = [await user.tab(), await user.tab()];
    await type(second, "a");
    const putNoise = () => {
      const noise = Array.from({ length: 30_000 }, Math.random).join();
      return failureOf(() => room.edit((tx) => tx.put("noise", noise)).stored());
    };
    assert.equal(await second.evaluate(putNoise), "storage");
    assert.equal(await blank.evaluate(() => failureOf(start)), "storage");

    await allow(1);
    await first.close();
    const third = await user.openTab();
    await third.evaluate(async () => {
      globalThis.client = await Client.open({ store: "notes" });
      await client.waitFor(({ storage }) => storage.problem === "full");
    });
    await allow(undefined);
    await second.evaluate(() =>
      client.waitFor(({ storageFailure, storage }) => !storageFailure && !storage.problem),
    );
    await third.evaluate(() => start());
    await third.evaluate(() => room.waitUntil(() => room.get("noise")?.length));
    await shows(third, "t", "a");
  },
);

test("the link gets its token from a tab that has a provider, and another user's pauses it", async (t) => {
  const hub = await startHub(t, { keys: true });
  const user = await openUser(t, { hub: hub.url });
  const openAs = async (subject) => {
    const page = await user.openTab();
    await page.exposeFunction("provide", () => hub.token(subject, "--write", "*"));
    await page.evaluate((hub) => start({ hub, token: provide }), hub.url);
    return page;
  };
  const leading = await user.tab();
  await type(leading, "a");
  await openAs("ada");
  await leading.evaluate(() => client.waitFor(({ state }) => state === "synced"));

  const stranger = await openAs("bob");
  await leading.evaluate(() =>
    client.waitFor((it) => it.unauthorized?.fault === "other_principal"),
  );
  await type(leading, "b");
  await stranger.close();
  await leading.evaluate(() => client.waitFor(({ state }) => state === "synced"));
  assert.deepEqual(hub.dump("r", "--token", hub.token("ada", "--read", "*")), { t: "ab" });
});

test("a deleted store opens empty, with no word of an eviction", async (t) => {
  const page = await (await openUser(t)).tab();
  await type(page, "a");
  const reopened = await page.evaluate(async () => {
    await client.close();
    await Client.deleteStore("notes");
    await start();
    return [room.keys(), client.status().needsAttention];
  });
  assert.deepEqual(reopened, [[], false]);
});
