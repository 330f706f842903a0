// Tiptap with its StarterKit in a browser, against a hub.

import assert from "node:assert/strict";
import { test } from "node:test";
import { end } from "./support/headless.js";
import { testEditors, withEditors } from "./support/rich-editors.js";

const scene = withEditors("tiptap");

testEditors(scene);

test("what the StarterKit's shortcuts make, the others and the room's HTML have", async (t) => {
  const { room, join } = await scene(t);
  const [ann, bob] = [await join("ann"), await join("bob")];
  await ann.page.click(".tiptap");
  await ann.keys.type("## Plan\n**tea** at https://example.com \n- one\n");
  await ann.keys.press("Tab");
  await ann.keys.type("two\n\n\n> said\n\n```js let a;\nlet b;");
  await ann.settle();
  await bob.settle();
  await room.sync();
  assert.deepEqual(await bob.run(() => editor.getJSON()), await ann.run(() => editor.getJSON()));
  assert.equal(
    room.html("body"),
    '<h2>Plan</h2><p><strong>tea</strong> at <a href="https://example.com">https://example.com</a> </p>' +
      "<ul><li>one<ul><li>two</li></ul></li></ul><blockquote><p>said</p></blockquote>" +
      '<pre><code class="language-js">let a;\nlet b;\n</code></pre><p><br></p>',
  );
});

test("pasted HTML is saved, and is one undo", async (t) => {
  const { join } = await scene(t, [{ text: "old" }, end()]);
  const [ann, bob] = [await join("ann"), await join("bob")];
  await ann.goAfter("old");
  await ann.keys.type("\n");
  const html =
    '<h2>a<br><u>b</u></h2><ol start="3"><li><p>c</p><p>d</p></li></ol><hr>' +
    '<table><tr><th colspan="2">e</th></tr><tr><td>f</td><td><ul><li>g</li></ul></td></tr></table><p>h</p>';
  await ann.run((html) => view.pasteHTML(html), html);
  await ann.settle();
  await bob.shows("old", "ab", ..."cdefgh");
  const shown = await bob.run(() => editor.getHTML());
  for (const part of ["<br><u>b</u>", '<ol start="3">', "<hr>", '<th colspan="2"']) {
    assert.ok(shown.includes(part), part);
  }
  await ann.keys.press("Control+z");
  await ann.shows("old", "");
});

test("undo and redo are commands, which a toolbar can ask about and chain", async (t) => {
  const { join } = await scene(t, [{ text: "text" }, end()]);
  const ann = await join("ann");
  const can = () => ann.run(() => [editor.can().undo(), editor.can().redo()]);
  assert.deepEqual(await can(), [false, false]);
  await ann.select("text");
  await ann.run(() => editor.chain().focus().toggleBold().run());
  assert.deepEqual(await can(), [true, false]);

  // A menu adds its plugin to an editor that is in use.
  await ann.run(() => void editor.registerPlugin(new view.state.plugins[0].constructor({})));
  assert.equal(await ann.run(() => editor.chain().focus().undo().run()), true);
  assert.deepEqual(
    [await ann.run(() => room.html("body")), await can()],
    ["<p>text</p>", [false, true]],
  );
  await ann.run(() => editor.commands.redo());
  assert.equal(await ann.run(() => editor.getHTML()), "<p><strong>text</strong></p>");
});

test("an editor has the room's text from the start, and again when it is mounted", async (t) => {
  const { edit, join } = await scene(t, [{ text: "one" }, end("heading")]);
  const ann = await join("ann");
  const first = await ann.run(() => {
    const kit = StarterKit.configure({ undoRedo: false });
    editor.destroy();
    editor = new Editor({ extensions: [kit, Syncline.configure({ room, text: "body" })] });
    const html = editor.getHTML();
    editor.unmount();
    return html;
  });
  assert.equal(first, "<h1>one</h1>");
  await edit((text) => text.insert(3, " two"));
  await ann.sync();
  await ann.run(() => {
    editor.mount(document.body);
    view = editor.view;
  });
  await ann.shows("one two");
});

test("content, and another history, are refused", async (t) => {
  const ann = await (await scene(t)).join("ann");
  const messages = await ann.run(() => {
    const shared = Syncline.configure({ room, text: "body" });
    const kit = StarterKit.configure({ undoRedo: false });
    const all = [{ extensions: [StarterKit, shared] }, { extensions: [kit, shared], content: "x" }];
    return all.map((options) => {
      try {
        return new Editor(options).getHTML();
      } catch (error) {
        return error.message;
      }
    });
  });
  assert.match(messages[0], /undoRedo: false/);
  assert.match(messages[1], /give no `content`/);
});
