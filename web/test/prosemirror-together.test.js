// Several clients' ProseMirror editors on one hub, without a DOM.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  baseKeymap,
  joinBackward,
  lift,
  setBlockType,
  toggleMark,
  wrapIn,
} from "prosemirror-commands";
import { sinkListItem, splitListItem, wrapInList } from "prosemirror-schema-list";
import { addColumnAfter, addRowAfter, tableEditing } from "prosemirror-tables";
import { redo, richTextDoc, undo } from "syncline/prosemirror";
import { assertSame, end, openEditor, tiptap, write } from "./support/headless.js";
import { openClient, seeded, startHub } from "./support/hub.js";
import {
  basic,
  isInPair,
  narrow,
  pick,
  randomEdit,
  randomSelection,
  strict,
  wide,
} from "./support/prosemirror.js";

const SEEDS = Number(process.env.SEEDS ?? 3);

async function join(t, hub, { token, ...settings } = {}) {
  const client = await openClient(t, { hub: hub.url, token });
  const room = await client.room("notes");
  await room.sync();
  return Object.assign(openEditor(t, room, settings), { client, room });
}

async function converge(...views) {
  for (const view of [...views, ...views]) await view.room.sync();
}

/** Two editors that show these spans. Edits that they make in one turn are concurrent. */
async function pairAt(t, spans, settings = () => ({})) {
  const hub = await startHub(t);
  const room = await (await openClient(t, { hub: hub.url })).room("notes");
  await write(room, ...spans).outcome();
  return [await join(t, hub, settings()), await join(t, hub, settings())];
}

test("typing follows its paragraph through another's split and change of type", async (t) => {
  const [ann, bob] = await pairAt(t, [{ text: "one two" }, end()]);
  ann.select(5);
  ann.run(baseKeymap.Enter);
  ann.run(wrapInList(basic.nodes.bullet_list));
  bob.select(8);
  bob.type(" three");
  await converge(ann, bob);
  bob.type("!");
  assert.equal(bob.shown(), 'paragraph("one ") bullet_list(list_item(paragraph("two three!")))');
});

test("what a merge has made invalid comes back once it fits again", async (t) => {
  const [ann, bob] = await pairAt(t, [{ text: "text" }, end()]);
  ann.run(setBlockType(basic.nodes.code_block));
  const image = basic.node("image", { src: "cat.png" });
  bob.dispatch(bob.state.tr.addMark(1, 5, basic.mark("strong")).insert(3, image));
  await converge(ann, bob);
  assert.equal(bob.shown(), 'code_block("text")');

  ann.select(2);
  ann.type("-");
  ann.run(setBlockType(basic.nodes.paragraph));
  await converge(ann, bob);
  assert.equal(bob.shown(), 'paragraph(strong("t-e"), image, strong("xt"))');
});

test("a row and a column that are added at once both stay, and nobody writes a repair", async (t) => {
  const cell = (text) => [{ text }, end("cell", { within: ["table", "row:1"] })];
  const settings = () => ({ schema: wide, plugins: [tableEditing()] });
  const [ann, bob] = await pairAt(t, [...cell("a"), ...cell("b")], settings);
  ann.select(ann.after("a"));
  ann.run(addRowAfter);
  bob.select(bob.after("a"));
  bob.run(addColumnAfter);
  await converge(ann, bob);
  const widths = (view) => view.state.doc.firstChild.children.map((row) => row.childCount);
  assert.deepEqual([widths(ann), widths(bob), ann.room.epoch], [[3, 2], [3, 2], 3]);

  bob.type("!");
  await converge(ann, bob);
  assert.deepEqual(widths(ann), [3, 3]);
});

test("undo leaves what another has written inside one's own", async (t) => {
  const [ann, bob] = await pairAt(t, [end()]);
  ann.type("one three");
  await converge(ann, bob);
  bob.select(5);
  bob.type("two ");
  await converge(bob, ann);
  ann.run(undo);
  await converge(ann, bob);
  assert.deepEqual([bob.shown(), ann.run(undo)], ['paragraph("two ")', false]);
});

test("a refused edit is taken back, and the selection stays", async (t) => {
  const hub = await startHub(t, { keys: true });
  const writer = await join(t, hub, { token: hub.token("wanda", "--write", "*") });
  writer.type("one two three");
  await converge(writer);
  const reader = await join(t, hub, { token: hub.token("rita", "--read", "*") });
  reader.select(1);
  reader.type("no ");
  reader.select(reader.after("thr"));
  reader.run(baseKeymap.Enter);
  reader.run(wrapInList(basic.nodes.bullet_list));
  reader.select(8, 11);
  writer.type(" four");
  await converge(writer, reader);
  assert.equal(reader.shown(), 'paragraph("one two three four")');
  assert.deepEqual(reader.state.selection.toJSON(), { type: "text", anchor: 5, head: 8 });
  assert.equal(reader.room.drafts().length, 3);
});

test("a refused character leaves the caret between whole characters", async (t) => {
  const hub = await startHub(t, { keys: true });
  const writer = await join(t, hub, { token: hub.token("wanda", "--write", "*") });
  writer.type("a😁b");
  await converge(writer);
  const reader = await join(t, hub, { token: hub.token("rita", "--read", "*") });
  reader.select(2);
  reader.type("😀😀");
  reader.select(4);
  await converge(reader);
  assert.deepEqual([reader.shown(), reader.state.selection.head], ['paragraph("a😁b")', 2]);
});

for (let seed = 0; seed < SEEDS; seed += 1) {
  test(`no character is lost or doubled while blocks change: seed ${seed}`, async (t) => {
    const random = seeded(100 + seed);
    const views = await pairAt(t, [end()], () => ({ schema: wide }));
    const { blockquote, bullet_list, code_block, heading, list_item } = wide.nodes;
    const commands = [baseKeymap.Enter, baseKeymap.Enter, joinBackward, lift, wrapIn(blockquote)];
    commands.push(wrapInList(bullet_list), splitListItem(list_item), sinkListItem(list_item));
    commands.push(setBlockType(heading), setBlockType(code_block), toggleMark(wide.marks.em));
    const entered = [];
    const commit = (view) => {
      const { head } = view.state.selection;
      assert.equal(view.state.doc.textBetween(head - 1, head), "k");
      entered.push(String.fromCodePoint(0x20000 + entered.length));
      view.dispatch(view.state.tr.insertText(entered.at(-1), head - 1, head));
      view.composing = false;
      view.dispatch(view.state.tr);
    };
    for (let step = 0; step < 300; step += 1) {
      const view = pick(random, views);
      if (view.composing) {
        commit(view);
      } else if (random(2) === 0) {
        view.select(randomSelection(random, view.state.doc).head);
        view.composing = true;
        view.type("k");
      } else {
        view.run(pick(random, commands));
      }
      await (random(4) === 0 ? pick(random, views).room.sync() : null);
    }
    views.filter((view) => view.composing).forEach(commit);
    await converge(...views);
    for (const { state } of views) {
      assert.deepEqual(state.doc.textContent.match(/\S/gu).sort(), entered);
    }
  });
}

function act(random, view) {
  const choice = random(12);
  if (choice < 2) return view.run(choice === 0 ? undo : pick(random, [undo, redo]));
  if (choice === 2) {
    // A composition goes on over some turns, while the others' edits arrive.
    view.composing = !view.composing;
    return view.type("か");
  }
  if (view.composing) return view.type("な");
  const tr = randomEdit(random, view);
  return tr && view.dispatch(tr);
}

for (let seed = 0; seed < SEEDS; seed += 1) {
  test(`editors of five schemas converge under random edits: seed ${seed}`, async (t) => {
    const [hub, random] = [await startHub(t, { keys: true }), seeded(seed)];
    const text = seed % 3 === 2 ? { key: "body", path: "/notes" } : "body";
    const writer = hub.token("wanda", "--write", "*");
    const views = [];
    for (const schema of [basic, tiptap, wide, narrow, strict]) {
      views.push(await join(t, hub, { token: writer, schema, text }));
    }
    // All that this one does is rolled back.
    views.push(await join(t, hub, { token: hub.token("rita", "--read", "*"), schema: wide, text }));
    const check = (view, label) => {
      view.state.doc.check();
      assert.ok(!isInPair(view.state.doc, view.state.selection.head), label);
      if (view.composing) return;
      assertSame(view.state.doc, richTextDoc(view.room, text, view.state.schema), label);
    };

    for (let round = 0; round < 40; round += 1) {
      if (round === 20) await hub.stop();
      if (round === 26) {
        await hub.start();
        for (const { client } of views) await client.reconnect();
      }
      for (let step = 0; step < 10; step += 1) {
        const view = pick(random, views);
        act(random, view);
        check(view, `round ${round}, step ${step}`);
        await null;
      }
      if (round < 20 || round >= 26) await pick(random, views).room.sync();
      for (const view of views) check(view, `round ${round}`);
    }

    for (const view of views) {
      view.composing = false;
      view.dispatch(view.state.tr);
    }
    await converge(...views);
    const late = await join(t, hub, { token: writer, text });
    for (const view of views) {
      assertSame(view.state.doc, richTextDoc(late.room, text, view.state.schema));
      assert.deepEqual(view.errors, []);
    }
    assert.deepEqual(
      views.slice(0, -1).flatMap(({ room }) => room.drafts()),
      [],
    );
  });
}
