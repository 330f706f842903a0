// What a CodeMirror editor shows and saves.

import assert from "node:assert/strict";
import { test } from "node:test";
import { withEditors } from "./support/codemirror.js";

const scene = withEditors();

test("opening writes nothing, and the first key creates the text", async (t) => {
  const { hub, room, join } = await scene(t, "Plan\r\n");
  const ann = await join({ text: null });
  await ann.run(() => {
    mount("body", { doc: "a placeholder" });
    mount({ key: "card", path: "/notes" });
    mount("absent");
  });
  await ann.select(0);
  await ann.sync();
  await room.sync();
  const texts = await ann.run(() => views.map((view) => view.state.doc.toString()));
  assert.deepEqual(texts, ["Plan\r\n", "", ""]);
  assert.deepEqual([room.epoch, room.keys()], [1, ["body"]]);

  await ann.keys.type("new");
  await ann.sync();
  assert.match(JSON.stringify(hub.dump("notes")), /"new"/);
});

test("the selection stays on its characters through remote edits", async (t) => {
  const { edit, join } = await scene(t, "one two three");
  const ann = await join();
  await ann.select(7, 4);
  await edit((tx) => {
    tx.text("body").insert(7, "]");
    tx.text("body").splice(0, 4, "😀\n[");
  });
  await ann.shows("😀\n[two] three");
  assert.deepEqual(await ann.selection(), [7, 4]);
  assert.equal(await ann.run(() => getSelection().toString()), "two");
});

test("a refused edit is taken back, and nothing else changes", async (t) => {
  const { hub, join } = await scene(t, "one\ntwo\nthree", { keys: true });
  const reader = await join({ token: hub.token("rita", "--read", "*") });
  await reader.run(() => {
    shown.length = 0;
    const changes = [
      { from: 1, insert: "😀" },
      { from: 10, to: 12 },
    ];
    view.dispatch({ changes, selection: { anchor: 6, head: 9 } });
  });
  await reader.shows("one\ntwo\nthree");
  assert.deepEqual(await reader.run(() => shown), [
    [1, 3, ""],
    [12, 12, "re"],
  ]);
  assert.deepEqual(await reader.selection(), [4, 7]);
  assert.equal(await reader.run(() => room.drafts().length), 1);

  await reader.select(11);
  await reader.keys.type("eee");
  await reader.shows("one\ntwo\nthree");
  assert.deepEqual(await reader.selection(), [11, 11]);
});

test("when the room throws, the editor returns to what the room shows", async (t) => {
  const { join } = await scene(t, "safe");
  const ann = await join({ limits: { saveBytes: 2000 } });
  await ann.select(1, 3);
  await ann.keys.insertText("long ".repeat(1000));
  await ann.shows("safe");
  await ann.run(() => view.dispatch({ changes: { from: 0, insert: "\ud83d" } }));
  await ann.select(4);
  await ann.keys.type("r");
  await ann.shows("safer");

  await ann.run(() => client.close());
  await ann.keys.type("!");
  assert.equal(await ann.text(), "safer");
  assert.deepEqual(await ann.run(() => errors), ["too_large", "invalid_argument", "closed"]);
  await ann.run(() => view.destroy());
});

test("CRLF, a lone CR and astral characters keep their positions", async (t) => {
  const { edit, join } = await scene(t, "a\r\n😀\rb\r\nc");
  const ann = await join();
  await ann.select(7);
  await edit((tx) => tx.text("body").insert(5, "x\r\n\r"));
  await ann.shows("a\r\n😀x\r\n\r\rb\r\nc");
  await ann.keys.type("yz");
  await ann.shows("a\r\n😀x\r\n\r\rbyz\r\nc");

  // As an input method does, when only an emoji's second half differs.
  await ann.run(() => view.dispatch({ changes: { from: 4, to: 5, insert: "😁"[1] } }));
  await ann.shows("a\r\n😁x\r\n\r\rbyz\r\nc");
});

test("keys treat a CRLF as one line break", async (t) => {
  const { join } = await scene(t, "ab\r\ncd\r\nef");
  const ann = await join();
  await ann.select(0);
  for (const key of ["End", "End", "1", "ArrowRight", "2", "End", "Enter", "3"]) {
    await ann.keys.press(key);
  }
  await ann.shows("ab1\r\n2cd\r\n3\r\nef");
  for (const key of ["Delete", "Home", "Backspace"]) await ann.keys.press(key);
  await ann.shows("ab1\r\n2cd3ef");
});

test("a click, and special characters' marks, treat a CRLF as one line break", async (t) => {
  const { join } = await scene(t, "ab\r\n\r\nc\rd");
  const ann = await join({ text: null });
  await ann.run(() => mount("body", { extensions: highlightSpecialChars() }));
  for (const line of [0, 1]) {
    await ann.page.locator(".cm-line").nth(line).click();
    await ann.keys.type("!");
  }
  await ann.shows("ab!\r\n!\r\nc\rd");
  assert.equal(await ann.page.locator(".cm-specialChar").count(), 1);
});

test("two editors on one text show each other's edits, and share one history", async (t) => {
  const { join } = await scene(t, "one two");
  const ann = await join();
  await ann.select(3, 7);
  await ann.keys.press("Backspace");
  await ann.run(() => mount("body"));
  await ann.select(0);
  await ann.keys.insertText("> ");
  const texts = () => ann.run(() => views.map((view) => view.state.doc.toString()));
  assert.deepEqual(await texts(), ["> one", "> one"]);

  const undone = await ann.run(() => [0, 1, 0, 1].map((editor) => undo(views[editor])));
  assert.deepEqual(undone, [true, true, false, false]);
  assert.deepEqual(await texts(), ["one two", "one two"]);

  await ann.run(() => views.shift().destroy());
  await ann.keys.press("Control+y");
  await ann.shows("one");
});

test("edits that listeners make in answer to an edit land where they were meant", async (t) => {
  const { edit, join } = await scene(t, "end");
  const ann = await join({ text: null });
  await ann.run(() => {
    const append = (insert) => view.dispatch({ changes: { from: view.state.doc.length, insert } });
    // This watch is told before the editor's, so the editor is behind the room when it is changed.
    room.watchCell("body", ([{ origin }]) => origin === "remote" && append("."));
    const closeBracket = EditorView.updateListener.of(({ transactions }) => {
      if (transactions.some((it) => it.isUserEvent("input"))) append(")");
    });
    mount("body", { extensions: closeBracket });
  });
  await edit((tx) => tx.text("body").insert(0, "the "));
  await ann.shows("the end.");
  await ann.select(0);
  await ann.keys.type("(");
  await ann.shows("(the end.)");
});

test("an editor in a document stays with its text, wherever that moves", async (t) => {
  const { room, edit, join } = await scene(t);
  const addCard = (tx, notes) => {
    tx.document("board").insert("/cards/0", {});
    tx.document("board").text("/cards/0/notes").insert(0, notes);
  };
  await edit((tx) => addCard(tx, "mine"));
  const ann = await join({ text: { key: "board", path: "/cards/0/notes" } });
  await ann.select(4);
  await edit((tx) => addCard(tx, "other"));
  await edit((tx) => tx.document("board").text("/cards/0/notes").push("s"));
  await edit((tx) => tx.document("board").text("/cards/1/notes").insert(0, "all "));
  await ann.sync();
  await ann.keys.insertText("!?");
  await ann.keys.press("Control+z");
  await ann.keys.type(".");
  await ann.sync();
  await room.sync();
  assert.deepEqual(room.get("board").cards, [{ notes: "others" }, { notes: "all mine." }]);

  await edit((tx) => tx.document("board").move("/cards/1", "/cards/0"));
  await edit((tx) => tx.document("board").remove("/cards/0"));
  await ann.sync();
  await ann.keys.type("x");
  assert.equal(await ann.text(), "");
  assert.deepEqual(await ann.run(() => room.get("board").cards), [{ notes: "others" }]);
  assert.equal(await ann.run(() => errors.length), 1);
});

test("an editor can be given another text, and outlives a deleted one", async (t) => {
  const { room, edit, join } = await scene(t, "second");
  await edit((tx) => tx.text("other").insert(0, "first"));
  const ann = await join({ text: "other" });
  await ann.run(() => view.dispatch({ effects: binding.reconfigure(sharedText(room, "body")) }));
  await ann.shows("second");
  await edit((tx) => tx.delete("body"));
  await ann.shows("");
  await ann.select(0);
  await ann.keys.type("anew");
  await ann.shows("anew");
  await room.sync();
  assert.equal(room.get("other"), "first");
});

test("what is no plain text, and a bad argument, are refused", async (t) => {
  const { edit, join } = await scene(t, "text");
  await edit((tx) => {
    tx.put("value", "a string");
    tx.richText("rich").insert(0, "prose");
    tx.document("card").set("/title", "a string");
  });
  const ann = await join({ text: null });
  const codes = await ann.run(() =>
    [
      () => sharedText(room, "value"),
      () => sharedText(room, "rich"),
      () => sharedText(room, { key: "card", path: "/title" }),
      () => sharedText(room, { key: "body", path: "/title" }),
      () => sharedText(room, { key: "body" }),
      () => sharedText(client.room("notes"), "body"),
      () => sharedText(room, "body", { undo: true }),
      () => mount("body", { extensions: sharedText(room, "other") }),
    ].map((attempt) => {
      try {
        return attempt();
      } catch (error) {
        return error.code;
      }
    }),
  );
  assert.deepEqual(codes, [...Array(4).fill("wrong_kind"), ...Array(4).fill("invalid_argument")]);
});

test("a deleted room empties the editor, and no undo brings its text back", async (t) => {
  const { hub, room, join } = await scene(t, "secret");
  const ann = await join();
  await ann.shows("secret");
  await ann.select(3, 6);
  await ann.keys.press("Backspace");
  await ann.shows("sec");
  await room.history.deleteRoom();
  await ann.shows("");
  await ann.keys.press("ControlOrMeta+z");
  await ann.keys.type("anew");
  await ann.shows("anew");
  assert.deepEqual(hub.dump("notes"), { body: "anew" });
});
