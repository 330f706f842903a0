import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { createElement } from "react";
import { renderToString } from "react-dom/server";
import { ExactNumber } from "syncline";
import { share } from "../dist/react/sharing.js";
import { App } from "./pages/react-app.js";
import { launch, openProfile, serve } from "./support/browser.js";
import { openClient, startHub } from "./support/hub.js";

let browser;
let site;
before(async () => {
  [browser, site] = await Promise.all([launch(), serve("react.js")]);
});
after(async () => {
  await browser?.close();
  site?.close();
});

/** A page with an open room, and another client of that room in Node. */
async function scene(t) {
  const hub = await startHub(t);
  const client = await openClient(t, { hub: hub.url });
  const room = await client.room("notes");
  room.edit((tx) => {
    tx.put("title", "Plan");
    tx.put("todos/a", { done: false });
    tx.put("todos/c", { done: false });
  });
  await room.sync();
  const page = await (await openProfile(t, browser, site)).openTab();
  await page.evaluate((hub) => connect({ hub }), hub.url);
  const shows = (id, text) =>
    page.waitForFunction(
      ([id, text]) => document.getElementById(id)?.textContent === text,
      [id, text],
    );
  /** What has rendered since the last call. */
  const rendered = () => page.evaluate(() => renders.splice(0).sort());
  const renderedBy = async (edit) => {
    await rendered();
    await room.edit(edit).outcome();
    await page.evaluate(() => room.sync());
    return rendered();
  };
  return { hub, client, room, page, shows, rendered, renderedBy };
}

test("a change renders only the components that show it", async (t) => {
  const { page, shows, renderedBy } = await scene(t);
  await page.evaluate(() => render({ client, room }));

  assert.deepEqual(await renderedBy((tx) => tx.put("title", "Done")), ["cell"]);
  assert.deepEqual(await renderedBy((tx) => tx.put("titles", "another key")), []);
  assert.deepEqual(await renderedBy((tx) => tx.put("todos/a", { done: false })), []);
  assert.deepEqual(await renderedBy((tx) => tx.put("todos/a", { done: true })), [
    "list",
    "todos/a",
  ]);
  assert.deepEqual(await renderedBy((tx) => tx.put("todos/b", null)), ["keys", "list", "todos/b"]);
  assert.deepEqual(await renderedBy((tx) => tx.delete("todos/c")), ["keys", "list"]);
  await shows("cell", '"Done"');
  await shows("keys", '["todos/a","todos/b"]');
  await shows("list", 'todos/a={"done":true};todos/b=null;');
});

test("the parts of a cell that have not changed keep their identity", async (t) => {
  const { page, renderedBy } = await scene(t);
  await page.evaluate(() => render({ room, cell: "board" }));
  await renderedBy((tx) => tx.document("board").set("", { cards: [{ id: 1 }], tags: ["x"] }));
  const last = await page.evaluateHandle(() => values.cell);
  await renderedBy((tx) => tx.document("board").insert("/cards/0", { id: 2 }));
  const kept = await last.evaluate(({ cards, tags }) => [
    values.cell.cards === cards,
    values.cell.cards[1] === cards[0],
    values.cell.tags === tags,
  ]);
  assert.deepEqual(kept, [false, true, true]);
});

test("values are the same only if all of their content is", () => {
  const make = () => ({
    bytes: new Uint8Array([1, 2]),
    exact: new ExactNumber("0.10000000000000000001"),
    twins: [1, 2].map((rank) => ({ id: 7, rank })),
    ...JSON.parse('{"__proto__":{"a":null}}'),
  });
  const last = make();
  assert.equal(share(last, make()), last);
  const changes = [{ bytes: new Uint8Array([1, 3]) }, { exact: new ExactNumber("0.1") }];
  for (const change of [...changes, { twins: [] }, { twins: {} }, { more: undefined }]) {
    assert.deepEqual(share(last, { ...make(), ...change }), { ...make(), ...change });
  }
});

test("status and presence render when what is selected of them changes", async (t) => {
  const { hub, room, page, shows, rendered } = await scene(t);
  await page.evaluate(() => render({ client, room, isBusy: true }));
  room.presence.set({ name: "Olga", at: 1 });
  await shows("names", '["Olga"]');
  await rendered();
  room.presence.update({ at: 2 });
  await page.waitForFunction(() => values.others[0].state.at === 2);
  assert.deepEqual(await rendered(), ["others"]);

  await hub.stop();
  await shows("connected", '{"connected":false}');
  await shows("names", "[]");
  await rendered();
  await page.evaluate(() => room.edit((tx) => tx.add("likes", 1)).stored());
  await page.waitForFunction(() => values.status.pending === 1);
  assert.deepEqual([...new Set(await rendered())], ["status"]);
});

test("a refused save is shown, rolled back and listed as a draft", async (t) => {
  const { page, shows } = await scene(t);
  const predicted = await page.evaluate(async () => {
    render({ room });
    room.edit((tx) => {
      tx.expect("lock", { ifPresent: true });
      tx.put("title", "Mine");
    });
    await Promise.resolve();
    return values.cell;
  });
  assert.equal(predicted, "Mine");
  await shows("drafts", '["condition_failed"]');
  await shows("cell", '"Plan"');
  await page.evaluate(() => room.discardDraft(room.drafts()[0]));
  await shows("drafts", "[]");
});

test("in strict mode the hooks follow their arguments, and leave no watch open", async (t) => {
  const { page, shows, renderedBy } = await scene(t);
  const watches = await page.evaluateHandle(() => countWatches());
  await page.evaluate(() => render({ isStrict: true, name: "notes" }));
  await shows("cell", "nothing");
  await page.evaluate(() => render({ isStrict: true, client, name: "notes" }));
  await shows("cell", '"Plan"');
  await renderedBy((tx) => tx.text("body").insert(0, "Hello"));
  await page.evaluate(() => render({ isStrict: true, client, name: "notes", cell: "body" }));
  await renderedBy((tx) => tx.text("body").push("!"));
  await shows("cell", '"Hello!"');
  assert.equal(await watches.evaluate((open) => open.size), 3);

  const atOnce = await page.evaluate(() => {
    render({ isStrict: true, client, name: "other" });
    return document.getElementById("room").textContent;
  });
  assert.equal(atOnce, "other: undefined");
  await shows("room", "other: other");
  await shows("list", "");
  assert.equal(await watches.evaluate((open) => open.size), 0);
});

test("a change between a render and its subscription is not missed", async (t) => {
  const { page, shows } = await scene(t);
  await page.evaluate(() => {
    const meanwhile = () =>
      room.edit((tx) => {
        tx.put("title", "Late");
        tx.deletePrefix("todos/");
      });
    render({ room, meanwhile });
  });
  await shows("cell", '"Late"');
  await shows("keys", "[]");
  await shows("list", "");
});

test("a room that cannot be opened goes to the error boundary", async (t) => {
  const { page, shows } = await scene(t);
  await page.evaluate(() => render({ client, name: "" }));
  await shows("error", "invalid_argument");
});

test("components render and unmount after their client has closed", async (t) => {
  const { page, shows } = await scene(t);
  await page.evaluate(() => render({ client, room, isBusy: true }));
  await page.evaluate(() => client.close());
  await page.evaluate(() => render({ client, room, isBusy: true, name: undefined }));
  await shows("cell", '"Plan"');
  await page.evaluate(() => render(null));
  assert.equal(await page.textContent("main"), "");
});

test("a server renders the empty values, which hydrate whatever the page has open", async (t) => {
  const { client, room, page, shows } = await scene(t);
  const html = renderToString(createElement(App, { client, room, isBusy: true }));
  const empty = renderToString(createElement(App, { isBusy: true }));
  assert.equal(html.replace("undefined: notes", "undefined: undefined"), empty);
  assert.match(html, /<p id="cell">nothing<\/p><p id="keys">\[\]<\/p>/);

  await page.evaluate(
    (html) => hydrate(html, { isStrict: true, client, room, isBusy: true }),
    html,
  );
  await shows("cell", '"Plan"');
  await shows("connected", '{"connected":true}');
  assert.ok(await page.evaluate(() => fromServer.isConnected), "the server's elements were kept");
});

test("a part of a room that is not synced is told from an empty one", async (t) => {
  const { page, shows } = await scene(t);
  await page.evaluate(() => render({ client, room, isBusy: true }));
  await shows("synced", "true");
  await page.evaluate(() => room.select(["title"]));
  await shows("synced", "false");
  await shows("keys", "[]");
  await page.evaluate(() => room.select(["todos/"]));
  await shows("synced", "true");
  await shows("keys", '["todos/a","todos/c"]');
});

test("a room is loading, ready though it is empty, or unavailable", async (t) => {
  const hub = await startHub(t, { keys: true });
  const page = await (await openProfile(t, browser, site)).openTab();
  const token = hub.token("ada", "--write", "notes", "--read", "empty");
  await page.evaluate((options) => connect(options), { hub: hub.url, token });
  const show = (name) => page.evaluate((name) => render({ client, name, isBusy: true }), name);
  const becomes = (state) => page.waitForFunction((state) => values.ready === state, state);
  await hub.stop();
  await show("empty");
  await page.waitForFunction(() => document.getElementById("room").textContent === "empty: empty");
  await becomes(false);
  await hub.start();
  await becomes(true);
  await show("secret");
  await becomes("room_unavailable");
});

test("a query renders only when its results change, and follows its arguments", async (t) => {
  const { page, shows, renderedBy } = await scene(t);
  await page.evaluate(() => renderQuery(false));
  await shows("query", "todos/a,todos/c of 2");
  assert.deepEqual(await renderedBy((tx) => tx.put("title", "Other")), []);
  await renderedBy((tx) => tx.put("todos/a", { done: true }));
  await shows("query", "todos/c of 2");
  await page.evaluate(() => renderQuery(true));
  await shows("query", "todos/a of 2");
});

test("a feed follows its room, and stays while the hub is away", async (t) => {
  const { hub, room, page, shows } = await scene(t);
  await page.evaluate(() => renderFeed(10));
  await shows("feed", "Plan");
  room.edit((tx) => tx.put("title", "Scrap"));
  await shows("feed", "Scrap,Plan");

  await hub.stop();
  await page.evaluate(() => renderFeed(20));
  await shows("feed", "offline");
  await page.evaluate(() => renderFeed(10));
  await shows("feed", "Scrap,Plan (offline)");
  await hub.start();
  await page.evaluate(() => client.reconnect());
  await shows("feed", "Scrap,Plan");
});

test("no rows are told from no matches, and a queued edit from a confirmed one", async (t) => {
  const { hub, page, shows } = await scene(t);
  await page.evaluate(() => renderSaving());
  await shows("saving", "0 done, true, []");
  assert.equal(await page.evaluate(() => renders[0]), "? done, true, []");
  await hub.stop();
  await page.evaluate(() => client.waitFor((status) => !status.connected));
  await page.evaluate(() => room.edit((tx) => tx.put("todos/a", { done: true })).stored());
  await shows("saving", "1 done, false, [stored]");
  await hub.start();
  await shows("saving", "1 done, true, []");
});

test("a changed query runs after its render, and not at all if it has changed again", async (t) => {
  const { page, shows } = await scene(t);
  await page.evaluate(() => renderQuery(false));
  await shows("query", "todos/a,todos/c of 2");
  const atOnce = await page.evaluate(() => {
    const query = room.query.bind(room);
    window.started = [];
    room.query = (wanted) => started.push(wanted.where.done) && query(wanted);
    for (const done of ["outdated", true]) renderQuery(done);
    return started.length;
  });
  await page.waitForFunction(() => started.length > 0);
  assert.deepEqual([atOnce, await page.evaluate(() => started[0])], [0, true]);
});
