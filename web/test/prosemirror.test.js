// One client's ProseMirror editors, without a DOM.

import assert from "node:assert/strict";
import { test } from "node:test";
import { baseKeymap, joinBackward, setBlockType, toggleMark } from "prosemirror-commands";
import { sinkListItem, splitListItem, wrapInList } from "prosemirror-schema-list";
import { EditorState, NodeSelection, Plugin } from "prosemirror-state";
import { isFromRoom, redo, richTextDoc, sharedRichText, undo } from "syncline/prosemirror";
import { end, openEditor, openRoom, patchesOf, write } from "./support/headless.js";
import { openClient } from "./support/hub.js";
import { basic, narrow, wide } from "./support/prosemirror.js";

const edit = (room, change) => room.edit((tx) => change(tx.richText("body")));

/** Answers any change by adding a paragraph after a last block of another type. */
const trailing = new Plugin({
  appendTransaction(transactions, _, { doc, schema, tr }) {
    if (!transactions.some((it) => it.docChanged) || doc.lastChild.type.name === "paragraph")
      return;
    return tr.insert(doc.content.size, schema.node("paragraph"));
  },
});

test("opening writes nothing, whatever the editor starts with", async (t) => {
  const room = await openRoom(t);
  const doc = basic.node("doc", null, basic.node("paragraph", null, basic.text("placeholder")));
  const views = [openEditor(t, room, { doc }), openEditor(t, room, { schema: narrow })];
  await null;
  for (const view of views) view.select(1);
  assert.deepEqual(
    views.map((view) => view.shown()),
    ["paragraph", "heading paragraph"],
  );
  assert.deepEqual(room.keys(), []);

  views[0].type("first");
  assert.equal(room.html("body"), "<p>first</p>");
});

test("a plugin's answer to the room's change is dropped, and that to the user's is saved", async (t) => {
  const room = await openRoom(t);
  const view = openEditor(t, room, { plugins: [trailing] });
  write(room, { text: "Title" }, end("heading"));
  assert.equal(view.shown(), 'heading("Title")');
  assert.equal(room.html("body"), "<h1>Title</h1>");

  view.select(6);
  view.type("s");
  assert.equal(room.spans("body").filter((span) => span.block).length, 2);
  assert.equal(view.shown(), 'heading("Titles") paragraph');
});

test("the room's change passes a plugin that filters every transaction", async (t) => {
  const room = await openRoom(t);
  const frozen = new Plugin({ filterTransaction: (tr) => !tr.docChanged });
  const view = openEditor(t, room, { plugins: [frozen] });
  write(room, { text: "news" });
  assert.equal(view.shown(), 'paragraph("news")');
});

test("what is built in the editor is the rich text that other readers know", async (t) => {
  const room = await openRoom(t);
  const view = openEditor(t, room);
  const { heading, bullet_list, list_item } = basic.nodes;
  view.run(setBlockType(heading, { level: 2 }));
  view.type("Plan");
  view.run(baseKeymap.Enter);
  view.run(wrapInList(bullet_list));
  view.type("Buy ");
  view.run(toggleMark(basic.marks.strong));
  view.type("tea");
  view.run(splitListItem(list_item));
  view.run(sinkListItem(list_item));
  view.type("green");
  view.select(view.after("green") - 5, view.after("green"));
  view.run(toggleMark(basic.marks.link, { href: "https://example.com/" }));
  assert.equal(
    room.html("body"),
    "<h2>Plan</h2><ul><li>Buy <strong>tea</strong>" +
      '<ul><li><a href="https://example.com/">green</a></li></ul></li></ul>',
  );
});

test("a rich text's own blocks are shown as the schema's nodes", async (t) => {
  const room = await openRoom(t);
  const blocks = [
    end("ordered"),
    end("bullet", { within: ["list"] }),
    end("quote"),
    end("code"),
    end("code"),
    ...["row:1", "row:1", "row:2"].map((row) => end("cell", { within: ["table", row] })),
  ];
  write(room, ...blocks.flatMap((block, index) => [{ text: "abcdefgh"[index] }, block]));
  const cell = (text) => `table_cell(paragraph("${text}"))`;
  assert.deepEqual(richTextDoc(room, "body", wide).children.map(String), [
    'ordered_list(list_item(paragraph("a"), bullet_list(list_item(paragraph("b")))))',
    'blockquote(paragraph("c"))',
    'code_block("d\\ne")',
    `table(table_row(${cell("f")}, ${cell("g")}), table_row(${cell("h")}))`,
  ]);
});

test("blocks, attributes, marks and embeds that the schema lacks outlive edits around them", async (t) => {
  const room = await openRoom(t);
  const [glow, chart] = [{ glow: "blue" }, { embed: { chart: 1 } }];
  const poem = end("poem", { within: ["aside:1"], attributes: { meter: 5 } });
  write(room, { text: "abcd", marks: glow }, chart, { text: "ef" }, poem);
  const view = openEditor(t, room);
  assert.equal(view.shown(), 'paragraph("abcdef")');

  view.select(2);
  view.type("X");
  view.select(5, 7);
  view.dispatch(view.state.tr.deleteSelection());
  view.select(3);
  view.run(baseKeymap.Enter);
  assert.deepEqual(room.spans("body"), [
    { text: "aX", marks: glow },
    poem,
    { text: "bc", marks: glow },
    chart,
    { text: "f" },
    poem,
  ]);
});

test("what is invalid for the schema is shown as far as it fits, and stays as it is stored", async (t) => {
  const room = await openRoom(t);
  const code = [{ text: "bold code", marks: { bold: true } }, { embed: { image: "cat.png" } }];
  const orphan = end("heading", { within: ["list", "list"], attributes: { level: 9 } });
  write(room, ...code, end("code"), { text: "orphan" }, orphan);
  const view = openEditor(t, room);
  view.state.doc.check();
  view.select(view.after("bold"));
  view.type("er");
  view.select(view.after("orphan"));
  view.type("s");
  assert.deepEqual(room.spans("body"), [
    { ...code[0], text: "bolder code" },
    code[1],
    end("code"),
    { text: "orphans" },
    orphan,
  ]);
});

test("a link that would run a script is kept, and not shown", async (t) => {
  const room = await openRoom(t);
  const marks = { link: " Java\nScript:void 0" };
  write(room, { text: "ab", marks });
  const view = openEditor(t, room);
  view.select(2);
  view.type("-");
  assert.equal(view.shown(), 'paragraph("a-b")');
  assert.deepEqual(room.spans("body"), [{ text: "a-b", marks }]);
});

test("a selection stays on its characters when their block is split, wrapped or joined", async (t) => {
  const room = await openRoom(t);
  write(room, { text: "one two three" }, end());
  const view = openEditor(t, room);
  view.select(8, 5);
  const changes = [
    (text) => text.insert(4, "😀"),
    (text) => text.insert(9, "!"),
    (text) => text.splitBlock(2, { type: "heading" }),
    (text) => text.setBlock(5, { type: "bullet", within: ["quote"] }),
    (text) => text.setBlock(5, { type: "code" }),
    (text) => text.delete(2, 1),
  ];
  for (const change of changes) {
    edit(room, change);
    const { anchor, head } = view.state.selection;
    assert.equal(view.state.doc.textBetween(head, anchor), "two", String(change));
  }
});

test("a caret at a block's start stays out of the word that another begins there", async (t) => {
  const room = await openRoom(t);
  write(room, end());
  const view = openEditor(t, room);
  view.select(1);
  for (const [pos, letter] of [..."Hi"].entries()) edit(room, (text) => text.insert(pos, letter));
  assert.equal(view.state.selection.head, 1);
  edit(room, (text) => text.splitBlock(0, { type: "heading" }));
  view.type("Oh ");
  assert.equal(view.shown(), 'heading paragraph("Oh Hi")');
});

test("a selected node, and the marks for the next key, outlive the room's changes", async (t) => {
  const room = await openRoom(t);
  write(room, { text: "a" }, end(), { embed: { rule: true } }, end(), { text: "b" }, end());
  const view = openEditor(t, room);
  view.dispatch(view.state.tr.setSelection(NodeSelection.create(view.state.doc, 3)));
  room.edit((tx) => {
    tx.richText("body").insert(5, "\nmore");
    tx.richText("body").insert(0, "new\n");
  });
  assert.equal(view.state.selection.node?.type.name, "horizontal_rule");

  view.select(2);
  view.run(toggleMark(basic.marks.em));
  edit(room, (text) => text.insert(0, ">"));
  view.type("X");
  assert.equal(String(view.state.doc.firstChild), 'paragraph(">n", em("X"), "ew")');
});

test("a keystroke is one splice, and the room's is one small step", async (t) => {
  const room = await openRoom(t);
  write(room, { text: "one" }, end("bullet"), { text: "two" }, end("bullet"));
  const steps = [];
  const record = (tr) => isFromRoom(tr) && steps.push(...tr.steps.map((step) => step.toJSON()));
  const recorder = new Plugin({ state: { init() {}, apply: record } });
  const [view] = [openEditor(t, room), openEditor(t, room, { plugins: [recorder] })];
  await null;
  const patches = patchesOf(room);
  view.select(view.after("tw"));
  view.type("w");
  assert.deepEqual(patches, [{ type: "rich_splice", pos: 6, delete: 0, spans: [{ text: "w" }] }]);
  const slice = { content: [{ type: "text", text: "w" }] };
  assert.deepEqual(steps, [{ stepType: "replace", from: 12, to: 12, slice }]);
});

test("another plugin's positions outlive the room's marks and block types", async (t) => {
  const room = await openRoom(t);
  write(room, { text: "one two three" }, end());
  const follower = new Plugin({
    state: { init: () => 6, apply: (tr, pos) => tr.mapping.map(pos) },
  });
  const view = openEditor(t, room, { plugins: [follower] });
  edit(room, (text) => text.mark(2, 9, "bold"));
  edit(room, (text) => text.setBlock(0, { type: "heading" }));
  assert.equal(view.shown(), 'heading("on", strong("e two t"), "hree")');
  assert.equal(follower.getState(view.state), 6);
});

test("undo takes typing back together, a paste alone, and restores the selection", async (t) => {
  const room = await openRoom(t);
  write(room, { text: "one two" }, end("heading"), { text: "three" }, end());
  const view = openEditor(t, room, {
    undoManager: room.undoManager({ keys: ["body"], pause: 1e6 }),
  });
  assert.equal(view.run(undo), false);
  view.select(5, 8);
  for (const key of "2nd") view.type(key);
  view.dispatch(view.state.tr.insertText(" pasted").setMeta("uiEvent", "paste"));
  view.select(view.after("three") - 5);
  view.run(joinBackward);

  const stages = ["one 2nd pasted", "one 2nd", "one two"];
  for (const stage of stages) {
    assert.equal(view.run(undo), true);
    assert.equal(view.shown(), `heading("${stage}") paragraph("three")`);
  }
  assert.deepEqual(view.state.selection.toJSON(), { type: "text", anchor: 5, head: 8 });
  for (const _ of stages) view.run(redo);
  assert.equal(view.shown(), 'heading("one 2nd pastedthree")');
  assert.equal(view.run(redo), false);
});

test("an undo does not wait for a composition", async (t) => {
  const room = await openRoom(t);
  write(room, { text: "one two" }, end());
  const view = openEditor(t, room);
  view.select(5, 8);
  view.composing = true;
  view.type("😀");
  assert.equal(view.run(undo), true);
  assert.equal(view.shown(), 'paragraph("one two")');
  assert.deepEqual(view.state.selection.toJSON(), { type: "text", anchor: 5, head: 8 });
});

test("a composition that has waited is saved when its editor goes", async (t) => {
  const room = await openRoom(t);
  write(room, { text: "one two" }, end());
  const view = openEditor(t, room);
  view.select(4);
  view.composing = true;
  view.type("k");
  edit(room, (text) => text.insert(0, "zero "));
  view.dispatch(view.state.tr.insertText("か", 4, 5));
  assert.equal(view.shown(), 'paragraph("oneか two")');
  view.destroy();
  assert.equal(room.html("body"), "<p>zero oneか two</p>");
});

test("the history outlives a change of plugins, and a read-only editor has none", async (t) => {
  const room = await openRoom(t);
  const view = openEditor(t, room);
  view.type("typed");
  view.updateState(view.state.reconfigure({ plugins: [...view.state.plugins, trailing] }));
  await null;
  view.editable = false;
  assert.equal(view.run(undo), false);
  view.editable = true;
  assert.equal(view.run(undo), true);
  assert.equal(view.shown(), "paragraph");
});

test("an old state that is put back deletes nothing", async (t) => {
  const room = await openRoom(t);
  const view = openEditor(t, room);
  view.type("old");
  const old = view.state;
  edit(room, (text) => text.insert(3, " and new"));
  view.updateState(old);
  assert.equal(view.shown(), 'paragraph("old and new")');
  view.updateState(EditorState.create({ schema: basic, plugins: old.plugins }));
  await null;
  assert.equal(view.shown(), 'paragraph("old and new")');
  assert.equal(room.html("body"), "<p>old and new</p>");
});

test("when the room throws, the editor returns to what the room shows", async (t) => {
  const client = await openClient(t, { limits: { saveBytes: 4096 } });
  const room = await client.room("notes");
  const view = openEditor(t, room);
  view.type("ab");
  view.select(2);
  view.type("x".repeat(10_000));
  assert.deepEqual([view.shown(), view.state.selection.head], ['paragraph("ab")', 2]);
  await client.close();
  view.type("y");
  assert.equal(view.shown(), 'paragraph("ab")');
  assert.deepEqual(
    view.errors.map(({ code }) => code),
    ["too_large", "closed"],
  );
});

test("an edit that a watch makes in the editor lands where it was meant", async (t) => {
  const room = await openRoom(t);
  write(room, { text: "one two" }, end());
  const answer = () => {
    stop();
    view.dispatch(view.state.tr.insertText("!", view.after("one")));
  };
  const stop = room.watchCell("body", answer, { initial: false });
  const view = openEditor(t, room);
  await null;
  edit(room, (text) => text.insert(0, "zero "));
  assert.equal(view.shown(), 'paragraph("zero one! two")');
  assert.equal(room.html("body"), "<p>zero one! two</p>");
});

test("an editor in a document stays with its text, wherever that moves", async (t) => {
  const room = await openRoom(t);
  const change = async (make) => {
    await null;
    room.edit((tx) => make(tx.document("board")));
  };
  await change((board) => board.set("/cards", [{}, {}]));
  const view = openEditor(t, room, { text: { key: "board", path: "/cards/0/notes" } });
  await change((board) => board.richText("/cards/1/notes").insert(0, "other"));
  view.type("mine");
  await change((board) => board.move("/cards/0", "/cards/1"));
  view.type("!");
  await change((board) => board.richText("/cards/1/notes").insert(0, ">"));
  await change((board) => board.richText("/cards/0/notes").insert(0, "an"));
  assert.equal(view.shown(), 'paragraph(">mine!")');

  await change((board) => board.remove("/cards/1"));
  view.type("lost");
  assert.deepEqual([view.shown(), view.errors.length], ["paragraph", 1]);
  assert.equal(room.html({ key: "board", path: "/cards/0/notes" }), "<p>another</p>");
});

test("an editor outlives its cell", async (t) => {
  const room = await openRoom(t);
  const view = openEditor(t, room);
  view.type("first");
  room.edit((tx) => tx.delete("body"));
  assert.equal(view.shown(), "paragraph");
  view.type("second");
  assert.equal(room.html("body"), "<p>second</p>");
});

test("what is no rich text, and a bad argument, are refused", async (t) => {
  const room = await openRoom(t);
  room.edit((tx) => {
    tx.text("plain").insert(0, "text");
    tx.document("card").set("/title", "a string");
  });
  for (const text of [
    "plain",
    "card",
    { key: "card", path: "/title" },
    { key: "plain", path: "/a" },
  ]) {
    assert.throws(() => sharedRichText(room, text), { code: "wrong_kind" });
  }
  const calls = [
    () => sharedRichText(Promise.resolve(room), "body"),
    () => sharedRichText(room, { key: "card" }),
    () => sharedRichText(room, "body", { history: true }),
    () => sharedRichText(room, "body", { undoManager: {} }),
    () => sharedRichText(room, "body", { onError: "log" }),
    () => richTextDoc(room, "body", {}),
  ];
  for (const call of calls) assert.throws(call, { code: "invalid_argument" }, String(call));
});
