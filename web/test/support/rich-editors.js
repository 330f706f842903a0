// People at ProseMirror or Tiptap editors, each in a browser profile of their own.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { isFirefox, launch, openProfile, serve } from "./browser.js";
import { end, write } from "./headless.js";
import { openClient, seeded, startHub } from "./hub.js";
import { pick } from "./prosemirror.js";

/** Starts a browser for a file's tests. The function that it gives sets one test's scene. */
export function withEditors(kind) {
  let browser;
  let site;
  before(async () => {
    [browser, site] = await Promise.all([launch(), serve("prosemirror.js")]);
  });
  after(async () => {
    await browser?.close();
    site?.close();
  });

  return async (t, spans = []) => {
    const hub = await startHub(t, { keys: true });
    const client = await openClient(t, { hub: hub.url, token: hub.token("olga", "--write", "*") });
    const room = await client.room("notes");
    if (spans.length > 0) await write(room, ...spans).outcome();
    /** Edits from Node, and waits until the hub has it. */
    const edit = async (change) => {
      await room.sync();
      const save = room.edit((tx) => change(tx.richText("body")));
      assert.equal((await save.outcome()).status, "accepted");
    };
    const join = async (name, right = "--write") => {
      const page = await (await openProfile(t, browser, site)).openTab();
      const options = { hub: hub.url, token: hub.token(name, right, "*") };
      await page.evaluate((options) => connect(options), options);
      await page.evaluate((kind) => mount(kind), kind);
      return personAt(page);
    };
    return { hub, client, room, edit, join };
  };
}

async function personAt(page) {
  const cdp = isFirefox ? undefined : await page.context().newCDPSession(page);
  const sync = () => page.evaluate(() => room.sync());
  return {
    page,
    sync,
    keys: page.keyboard,
    run: (script, argument) => page.evaluate(script, argument),
    select: (text) => page.evaluate((text) => select(text, false), text),
    goAfter: (text) => page.evaluate((text) => select(text, true), text),
    selected: () => page.evaluate(() => getSelection().toString()),
    lines: () => page.evaluate(() => lines()),
    compose: (text) =>
      cdp?.send("Input.imeSetComposition", {
        text,
        selectionStart: text.length,
        selectionEnd: text.length,
      }),
    /** Waits until the editor and its room have all that the hub has, and the hub all of theirs. */
    async settle() {
      await page.waitForFunction(() => !view.composing && isFresh());
      await sync();
      assert.deepEqual(await page.evaluate(() => [isFresh(), errors]), [true, []]);
    },
    async shows(...expected) {
      await this.settle();
      assert.deepEqual(await this.lines(), expected);
    },
    seesCarets: (expected) =>
      page.waitForFunction((json) => JSON.stringify(carets()) === json, JSON.stringify(expected)),
  };
}

const cell = (text, row) => [{ text }, end("cell", { within: ["table", row] })];
const EVERY_BLOCK = [
  ...[{ text: "1" }, end("heading"), { text: "2" }, end("bullet")],
  ...[{ text: "3" }, end("ordered", { within: ["list"] }), { text: "4" }, end("quote")],
  ...[...cell("5", "row:1"), ...cell("6", "row:1"), { text: "7" }, end("code")],
  ...[{ text: "8", marks: { glow: true } }, { embed: { chart: 1 } }, { text: "9" }, end("poem")],
];
const MOVES = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End"];
const SHAPES = ["Enter", "Control+b", "Control+Alt+2", "Control+Shift+8", "Control+Shift+B"];
const REMOVALS = ["Backspace", "Delete", "Shift+ArrowLeft", "Control+z", "Control+y", "Tab"];

/** Types, presses keys and composes at random. Gives what it has entered, each unlike any other. */
async function type(person, random, keys, fresh) {
  const entered = [];
  for (let step = 0; step < 30; step++) {
    const choice = random(6);
    if (choice < 3) {
      const key = pick(random, keys);
      // Code of several lines that becomes prose gets spaces in ProseMirror, and trips Tiptap's compositions.
      const isInCode = await person.run(() => view.state.selection.$head.parent.type.spec.code);
      if (key !== "Enter" || !isInCode) await person.keys.press(key);
      await person.run(() => afterKey());
      continue;
    }
    if (choice === 3) for (const text of ["k", "ka"]) await person.compose(text);
    entered.push(fresh());
    await person.keys.insertText(entered.at(-1));
  }
  return entered;
}

/** The tests that each kind of editor has to pass. */
export function testEditors(scene) {
  const needsCdp = { skip: isFirefox && "only Chromium lets a test be the input method" };

  test("opening, clicking and moving write nothing", async (t) => {
    const { room, edit, join } = await scene(t, EVERY_BLOCK);
    await edit((text) => text.replace(text.length, 0, cell("ragged", "row:1")));
    const ann = await join("ann");
    await ann.page.click("h1");
    for (const key of [...MOVES, "Control+End", "Control+a"]) await ann.keys.press(key);
    await edit((text) =>
      text.replace(text.length, 0, [...cell("a", "row:2"), ...cell("b", "row:2")]),
    );
    await ann.page.click("text=ragged");
    await ann.shows(..."1234567", "89", "ragged", "a", "b");
    await room.sync();
    assert.equal(room.epoch, 3);
  });

  test("another's selection has their name, follows edits, and goes with their editor", async (t) => {
    const { join } = await scene(t, [{ text: "one two three" }, end()]);
    const [ann, bob] = [await join("ann"), await join("bob")];
    await bob.select("two");
    await ann.seesCarets([["bob", "one two"]]);

    await bob.run(() => room.presence.update({ user: { name: "<b>Bob</b>" } }));
    await ann.goAfter("on");
    await ann.keys.press("Enter");
    await ann.keys.type("w");
    await ann.seesCarets([["<b>Bob</b>", "we two"]]);
    await bob.seesCarets([["ann", "w"]]);
    assert.equal(await ann.page.textContent(".syncline-selection"), "two");
    assert.equal(await bob.selected(), "two");

    // A caret takes no key to pass, and is nothing to delete.
    await bob.goAfter("thr");
    await ann.seesCarets([["<b>Bob</b>", "we two thr"]]);
    // Firefox moves the caret only in the window that is in front.
    await ann.page.bringToFront();
    await ann.goAfter("th");
    for (const key of ["ArrowRight", "ArrowRight", "Backspace", "Backspace"]) {
      await ann.keys.press(key);
      await ann.run(() => afterKey());
    }
    await ann.shows("on", "we two the");

    await bob.run(() => view.destroy());
    await ann.seesCarets([]);
  });

  test("undo takes back only one's own edits, and restores the selection", async (t) => {
    const { edit, join } = await scene(t, [{ text: "one two three" }, end()]);
    const ann = await join("ann");
    await ann.select("two");
    await ann.keys.type("2");
    await ann.goAfter("thr");
    await ann.keys.press("Enter");
    await ann.sync();
    await edit((text) => text.insert(0, "zero "));
    await ann.shows("zero one 2 thr", "ee");

    await ann.keys.press("Control+z");
    await ann.shows("zero one 2 three");
    await ann.keys.press("Control+z");
    assert.equal(await ann.selected(), "two");
    await ann.keys.press("Control+z");
    await ann.shows("zero one two three");

    await ann.keys.press("Control+Shift+Z");
    await ann.page.evaluate(() => {
      const event = new InputEvent("beforeinput", { inputType: "historyRedo", cancelable: true });
      view.dom.dispatchEvent(event);
    });
    await ann.shows("zero one 2 thr", "ee");
  });

  test("refused typing and composing are taken back", async (t) => {
    const { join } = await scene(t, [{ text: "one two" }, end()]);
    const rita = await join("rita", "--read");
    await rita.goAfter("one");
    await rita.keys.type(" no\nway");
    for (const text of ["に", "にほ"]) {
      await rita.compose(text);
      await rita.sync();
    }
    await rita.keys.insertText("日本");
    await rita.shows("one two");
    assert.equal(await rita.run(() => view.state.selection.head), 4);
    assert.notEqual(await rita.run(() => room.drafts().length), 0);
  });

  test("a composition survives each kind of remote edit", needsCdp, async (t) => {
    const item = end("bullet");
    const start = [{ text: "top" }, end(), { text: "a" }, item, { text: "left right" }, item];
    const { room, edit, join } = await scene(t, [...start, { text: "end" }, end()]);
    const ann = await join("ann");
    await ann.run(() => {
      window.compositions = 0;
      view.dom.addEventListener("compositionstart", () => compositions++);
    });
    const plain = () =>
      room
        .spans("body")
        .map((span) => span.text ?? "\n")
        .join("");
    const at = (text) => plain().indexOf(text);
    const changes = {
      "lines before and after": (text) => {
        text.insert(text.length, "last\n");
        text.insert(0, "first\n");
      },
      "text on both sides": (text) => {
        text.insert(at("right"), ">");
        text.insert(at("left"), "<");
      },
      "a mark over it": (text) => text.mark(at("left"), at("right"), "bold"),
      "a split of its list": (text) => text.setBlock(at("top") + 4, { type: "paragraph" }),
      "a split of its line": (text) => text.splitBlock(at("left")),
      "another type": (text) => text.setBlock(at("left"), { type: "heading" }),
      "a caret inside it": (text) => {
        const [anchor, head] = [at("left"), at("に")].map((pos) => room.cursor("body", pos + 1));
        room.presence.set({ selection: { key: "body", anchor, head } });
        text.insert(0, "!");
      },
    };
    let expected = "left ";
    await ann.goAfter(expected);
    for (const [index, [name, change]] of Object.entries(changes).entries()) {
      await ann.compose("にほ");
      await ann.sync();
      await edit(change);
      await ann.sync();
      // What is outside the composition's top-level block does not wait.
      if (index === 0) assert.equal((await ann.lines())[0], "first");
      await ann.compose("にほん");
      await ann.keys.insertText("日本");
      await ann.settle();
      expected += "日本";
      assert.equal(await ann.run(() => compositions), index + 1, name);
      assert.match((await ann.lines()).join("\n"), new RegExp(`${expected}>?right`), name);
    }
    await ann.shows("!first", "top", "a", "<", `${expected}>right`, "end", "last");
  });

  for (let seed = 0; seed < Number(process.env.SEEDS ?? 1); seed++) {
    test(`two people's typing converges, offline and back: seed ${seed}`, async (t) => {
      const { hub, client, room, join } = await scene(t, EVERY_BLOCK);
      const people = [await join("ann"), await join("bob")];
      const randoms = people.map((_, index) => seeded(seed * 10 + index));
      const scalars = [0x4e00, 0x20000];
      const round = async (keys) => {
        const typing = people.map((person, index) =>
          type(person, randoms[index], keys, () => String.fromCodePoint(scalars[index]++)),
        );
        return (await Promise.all(typing)).flat();
      };
      const converge = async () => {
        for (const person of [...people, ...people]) await person.settle();
        await room.sync();
        for (const person of people) {
          const stored = await person.run(() => [room.spans("body"), room.drafts()]);
          assert.deepEqual(stored, [room.spans("body"), []]);
        }
        const letters = room
          .spans("body")
          .map((span) => span.text ?? "")
          .join("");
        for (const person of people) {
          assert.equal((await person.lines()).join("").replaceAll("\n", ""), letters);
        }
        assert.equal(room.spans("body").filter((span) => span.embed?.chart).length, 1);
        return letters;
      };
      const meetAt = (text) => Promise.all(people.map((person) => person.goAfter(text)));

      await meetAt("3");
      const entered = await round([...MOVES, ...SHAPES]);
      await hub.stop();
      await meetAt("5");
      entered.push(...(await round([...MOVES, ...SHAPES])));
      await hub.start();
      await client.reconnect();
      for (const person of people) await person.run(() => client.reconnect());
      // Nothing is lost or doubled, and nothing is left of a composition.
      assert.deepEqual([...(await converge())].sort(), [..."123456789", ...entered].sort());

      await meetAt("8");
      await round([...MOVES, ...SHAPES, ...REMOVALS, ...REMOVALS]);
      await converge();
    });
  }
}
