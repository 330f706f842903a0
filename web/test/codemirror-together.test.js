// People who write in one text at once, with CodeMirror.

import assert from "node:assert/strict";
import { test } from "node:test";
import { isFirefox } from "./support/browser.js";
import { withEditors } from "./support/codemirror.js";
import { seeded } from "./support/hub.js";

const scene = withEditors();
const needsCdp = { skip: isFirefox && "only Chromium lets a test be the input method" };

async function inputMethodOf({ page }) {
  const cdp = await page.context().newCDPSession(page);
  return {
    compose: (text) =>
      cdp.send("Input.imeSetComposition", {
        text,
        selectionStart: text.length,
        selectionEnd: text.length,
      }),
    commit: (text) => cdp.send("Input.insertText", { text }),
  };
}

test("another's selection has their name, follows edits, and goes with their editor", async (t) => {
  const { hub, join } = await scene(t, "one two three", { keys: true });
  const ann = await join({ token: hub.token("ann", "--write", "*") });
  const bob = await join({ token: hub.token("bob", "--write", "*") });
  await bob.select(4, 7);
  await ann.seesCarets([["bob", 7]]);

  await bob.run(() => room.presence.update({ user: { name: "Bob", color: "#008000" } }));
  await ann.select(0);
  await ann.keys.type("no ");
  await ann.seesCarets([["Bob", 10]]);
  await bob.seesCarets([["ann", 3]]);
  assert.equal(await ann.page.textContent(".syncline-selection"), "two");
  const label = ann.page.locator(".syncline-caret-name");
  assert.equal(
    await label.evaluate((it) => getComputedStyle(it).backgroundColor),
    "rgb(0, 128, 0)",
  );
  const [name, editor] = [
    await label.boundingBox(),
    await ann.page.locator(".cm-scroller").boundingBox(),
  ];
  assert.ok(name.y >= editor.y, "a name above the first line is not cut off");

  await bob.run(() => view.destroy());
  await ann.seesCarets([]);
  assert.deepEqual(await bob.run(() => Object.keys(room.presence.own)), ["user"]);
});

test("a presence that is malformed is left out, and a name stays text", async (t) => {
  const { room, edit, join } = await scene(t, "text");
  await edit((tx) => tx.document("card").text("/notes").insert(0, "notes"));
  const address = { key: "card", path: "/notes" };
  const ann = await join({ text: address });
  const good = { ...address, anchor: room.cursor(address, 2), head: room.cursor(address, 2) };
  const malformed = [
    "a string",
    { ...good, key: "body" },
    { ...good, path: "no pointer" },
    { ...good, path: 7 },
    { ...good, anchor: 2 },
    { ...good, head: "no cursor" },
  ];
  for (const [step, selection] of malformed.entries()) {
    room.presence.set({ step, selection, user: null });
    await ann.page.waitForFunction((step) => room.presence.others()[0]?.state.step === step, step);
    assert.deepEqual(await ann.run(() => carets()), [], JSON.stringify(selection));
  }

  const user = { name: "<b>Eve</b>", color: "red; position: fixed" };
  room.presence.set({ selection: { ...good, anchor: room.cursor(address, 0) }, user });
  await ann.seesCarets([["<b>Eve</b>", 2]]);
  assert.doesNotMatch(await ann.page.innerHTML(".cm-content"), /<b>|fixed/);
});

test("undo takes back only one's own edits, and restores the selection", async (t) => {
  const { edit, join } = await scene(t, "one two three");
  const ann = await join();
  await ann.select(4, 7);
  await ann.keys.type("2");
  await ann.select(0);
  await ann.keys.type(">");
  await ann.sync();
  await edit((tx) => tx.text("body").insert(1, "zero "));
  await ann.shows(">zero one 2 three");

  await ann.keys.press("Control+z");
  await ann.shows("zero one 2 three");
  await ann.keys.press("Control+z");
  await ann.shows("zero one two three");
  assert.deepEqual(await ann.selection(), [9, 12]);
  await ann.keys.press("Control+z");
  await ann.shows("zero one two three");

  await ann.keys.press("Control+Shift+Z");
  await ann.run(() => {
    const event = new InputEvent("beforeinput", { inputType: "historyRedo", cancelable: true });
    view.contentDOM.dispatchEvent(event);
  });
  await ann.shows(">zero one 2 three");
});

test("an app's undo manager is used, and outlives the editor", async (t) => {
  const { join } = await scene(t, "text");
  const ann = await join({ text: null });
  await ann.run(() => {
    window.undoManager = room.undoManager({ prefixes: [""], pause: 600_000 });
    mount("body", { undoManager });
  });
  await ann.select(4);
  await ann.keys.type("ile");
  await ann.run(() => void room.edit((tx) => tx.add("likes", 1)));
  await ann.keys.press("Control+z");
  assert.deepEqual(await ann.run(() => [room.get("likes"), room.get("body")]), [0, "textile"]);
  await ann.run(() => view.destroy());
  assert.equal(await ann.run(() => undoManager.undo() && room.get("body")), "text");
});

async function composeAmidEdits(t, isAndroid) {
  const end = "end ".repeat(40);
  const { room, edit, join } = await scene(t, `top\nleft right\n${end}`);
  const ann = await join({ isAndroid });
  assert.equal(await ann.run(() => view.contentDOM.editContext !== null), isAndroid);
  const ime = await inputMethodOf(ann);
  await ann.select(9);
  await ime.compose("に");
  await ann.sync();

  await edit((tx) => tx.text("body").insert(0, "new\n"));
  await ann.shows(`new\ntop\nleft にright\n${end}`);
  await ime.compose("にほ");
  await ann.sync();
  await edit((tx) => {
    tx.text("body").insert(15, ">");
    tx.text("body").insert(13, "<");
    tx.text("body").splice(8, 4, "LEFT");
    tx.text("body").push("!");
  });
  const [anchor, head] = [room.cursor("body", 9), room.cursor("body", 13)];
  room.presence.set({ selection: { key: "body", anchor, head } });
  await ann.sync();
  await ann.page.waitForFunction(() => room.presence.others().length > 0);
  assert.equal(await ann.text(), `new\ntop\nleft にほright\n${end}!`);

  await ime.compose("にほん");
  assert.equal(await ann.run(() => view.composing), true);
  await ime.commit("日本");
  await ann.catchesUp();
  await ann.keys.type("語");
  await ann.shows(`new\ntop\nLEFT <日本語>right\n${end}!`);
  await ann.seesCarets([["", 13]]);
}

test("a composition survives remote edits, in its own line too", needsCdp, (t) =>
  composeAmidEdits(t, false),
);

test("a composition in an EditContext survives remote edits", needsCdp, (t) =>
  composeAmidEdits(t, true),
);

test("a composition in an EditContext can grow at the end of the text", needsCdp, async (t) => {
  const { edit, join } = await scene(t, "top\nend");
  const ann = await join({ isAndroid: true });
  const ime = await inputMethodOf(ann);
  await ann.select(7);
  await ime.compose("k");
  await edit((tx) => tx.text("body").insert(0, "new "));
  await ann.sync();
  await ime.compose("ka");
  await ime.commit("か");
  await ann.catchesUp();
  await ann.shows("new top\nendか");
});

test("a composition survives the deletion of its line, and of its cell", needsCdp, async (t) => {
  const { edit, join } = await scene(t, "top\nleft right\nend");
  const ann = await join();
  const ime = await inputMethodOf(ann);
  await ann.select(9);
  await ime.compose("に");
  await ann.sync();
  await edit((tx) => tx.text("body").delete(3, 13));
  await ann.sync();
  await ime.compose("にほ");
  await ime.commit("日本");
  await ann.catchesUp();
  await ann.shows("top日本end");

  await ime.compose("ご");
  await ann.sync();
  await edit((tx) => tx.delete("body"));
  await ann.sync();
  await ime.commit("語");
  await ann.catchesUp();
  await ann.shows("語");
});

test("a composition survives at each place of a text with CRs", needsCdp, async (t) => {
  const { join } = await scene(t, "ab\r\n\r\nc\rd");
  const ann = await join();
  const ime = await inputMethodOf(ann);
  for (const pos of [9, 8, 7, 6, 4, 2, 1, 0]) {
    await ann.select(pos);
    for (const text of ["k", "ka"]) await ime.compose(text);
    await ime.commit("か");
  }
  await ann.shows("かaかbか\r\nか\r\nかcか\rかdか");
});

test("tabs of one profile type together offline, and outlive the first", async (t) => {
  const { hub, room, join } = await scene(t, "one two");
  const first = await join();
  const second = await join({ beside: first });
  await hub.stop();
  await first.select(0);
  await first.keys.type("zero ");
  await second.reaches("zero one two");
  await second.select(12);
  await second.keys.type(" three");
  await first.reaches("zero one two three");
  await second.select(5, 8);

  await first.page.close();
  await second.run(() => room.edit((tx) => tx.add("visits", 1)).stored());
  assert.deepEqual(await second.selection(), [5, 8]);
  await second.keys.type("1");
  await second.reaches("zero 1 two three");
  for (let step = 0; step < 10; step++) await second.keys.press("Control+z");
  await second.reaches("zero one two");

  await hub.start();
  await second.run(() => client.reconnect());
  await second.shows("zero one two");
  await room.sync();
  assert.equal(room.get("body"), "zero one two");
});

test("a composition that is refused leaves nothing behind", needsCdp, async (t) => {
  const { hub, join } = await scene(t, "ab", { keys: true });
  const reader = await join({ token: hub.token("rita", "--read", "*") });
  const ime = await inputMethodOf(reader);
  await reader.select(1);
  for (const text of ["に", "にほ"]) {
    await ime.compose(text);
    await reader.sync();
    assert.equal(await reader.text(), `a${text}b`);
  }
  await ime.commit("日本");
  await reader.reaches("ab");
  await reader.shows("ab");
});

const MOVES = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End", "Enter"];
const REMOVALS = ["Backspace", "Delete", "Shift+ArrowLeft", "Control+z", "Control+y"];

/** Types, moves and composes at random. Gives the characters that it has entered, each unlike any other. */
async function write(person, random, keys, fresh) {
  const ime = isFirefox ? undefined : await inputMethodOf(person);
  const entered = [];
  for (let step = 0; step < 30; step++) {
    const choice = random(6);
    if (choice < 2) {
      await person.keys.press(keys[random(keys.length)]);
      continue;
    }
    if (choice === 2) for (const text of ["k", "ka"]) await ime?.compose(text);
    entered.push(fresh());
    await person.keys.insertText(entered.at(-1));
  }
  return entered;
}

const SEEDS = Number(process.env.SEEDS ?? 2);

for (let seed = 1; seed <= SEEDS; seed++) {
  test(`two people's typing converges, offline and back: seed ${seed}`, async (t) => {
    const { hub, room, join } = await scene(t, "1\r\n2\n3");
    const people = [await join(), await join({ isAndroid: !isFirefox && seed % 2 === 0 })];
    const randoms = people.map((_, index) => seeded(seed * 10 + index));
    const scalars = [0x4e00, 0x20000];
    const round = async (keys) => {
      const writing = people.map((person, index) =>
        write(person, randoms[index], keys, () => String.fromCodePoint(scalars[index]++)),
      );
      return (await Promise.all(writing)).flat();
    };
    const converge = async () => {
      for (const person of people) await person.sync();
      await room.sync();
      for (const person of people) {
        await person.reaches(room.get("body"));
        await person.shows(room.get("body"));
        assert.deepEqual(await person.run(() => [errors, room.drafts()]), [[], []]);
      }
    };
    for (const person of people) await person.select(3);

    const entered = await round(MOVES);
    await hub.stop();
    entered.push(...(await round(MOVES)));
    await hub.start();
    for (const person of people) await person.run(() => client.reconnect());
    await converge();
    // Nothing is lost or doubled, and nothing is left of a composition.
    const written = room.get("body").match(/\S/gu);
    assert.deepEqual(written.sort(), [..."123", ...entered].sort());

    await round([...MOVES, ...REMOVALS, ...REMOVALS]);
    await converge();
  });
}
