// Seeded properties of the mapping between ProseMirror documents and rich texts.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Fragment } from "prosemirror-model";
import { redo, richTextDoc, undo } from "syncline/prosemirror";
import { assertSame, openEditor, openRoom, patchesOf, tiptap } from "./support/headless.js";
import { seeded } from "./support/hub.js";
import { basic, narrow, pick, randomEdit, strict, wide } from "./support/prosemirror.js";

const SEEDS = Number(process.env.SEEDS ?? 5);
const schemas = Object.entries({ basic, tiptap, wide, narrow, strict });

/** Any edit that a peer with another schema, or a merge, can bring about. */
function foreignEdit(random, room, key) {
  const some = (list) => Array.from({ length: random(4) }, () => pick(random, list));
  const block = () => ({
    type: pick(
      random,
      "paragraph heading code quote bullet ordered task cell poem caption".split(" "),
    ),
    within: some([
      "list",
      "quote",
      "table",
      "row:1",
      "row:2",
      "cell:1",
      "callout",
      "section",
      "aside:1",
    ]),
    attributes: Object.fromEntries(
      some([
        ["level", pick(random, [2, 9, "x"])],
        ["language", "c"],
        ["start@0", pick(random, [3, "x"])],
        ["meter", 5],
        ["side", "up"],
      ]),
    ),
  });
  const embeds = [{ image: "a.png" }, { image: 7 }, { rule: true }, { video: {} }, { break: true }];
  embeds.push({ footnote: { $content: [{ type: "unknown" }] } }, { footnote: true });
  room.edit((tx) => {
    const text = tx.richText(key);
    const plain = (room.spans(key) ?? []).map((span) => span.text ?? "\n").join("");
    const place = (pos) => (/[\udc00-\udfff]/.test(plain[pos] ?? "") ? pos - 1 : pos);
    const from = place(random(plain.length + 1));
    const to = place(Math.min(from + random(5), plain.length));
    pick(random, [
      () => text.insert(from, "peer"),
      () => text.delete(from, plain.slice(from, to).includes("\n") ? 0 : to - from),
      () => text.splitBlock(from, block()),
      () => text.splitBlock(from, block()),
      () => text.setBlock(from, block()),
      () => text.replace(from, 0, [{ embed: pick(random, embeds) }]),
      () => text.replace(from, 0, [{ embed: { chart: 1 } }]),
      () => text.mark(from, to, pick(random, ["bold", "code", "link", "glow", "comment"]), "x"),
    ])();
  });
}

/** Marks that overlap are a set in a rich text, and in the editor have the order of their making. */
function sorted(node) {
  const marks = node.marks.toSorted((a, b) => a.type.rank - b.type.rank || a.attrs.id - b.attrs.id);
  return (node.isLeaf ? node : node.copy(Fragment.from(node.children.map(sorted)))).mark(marks);
}

const charts = (room, key) => (room.spans(key) ?? []).filter((span) => span.embed?.chart).length;
const lettersOf = (room, key) => (room.spans(key) ?? []).map((span) => span.text ?? "").join("");

function lettersIn(doc) {
  let letters = "";
  doc.descendants((node) => {
    letters += node.text ?? "";
    return !node.isInline;
  });
  return letters.replaceAll("\n", "");
}

for (const [name, schema] of schemas) {
  test(`whatever is edited in the ${name} schema reads back the same`, async (t) => {
    const room = await openRoom(t);
    for (let seed = 0; seed < SEEDS; seed += 1) {
      const [random, text] = [seeded(seed), `body${seed}`];
      const [view, other] = [0, 1].map(() => openEditor(t, room, { schema, text }));
      await null;
      for (let step = 0; step < 80; step += 1) {
        const tr = randomEdit(random, view);
        if (!tr) continue;
        view.dispatch(tr);
        const label = `seed ${seed}, step ${step}`;
        assertSame(sorted(view.state.doc), sorted(tr.doc), label);
        assertSame(other.state.doc, view.state.doc, label);
        assertSame(richTextDoc(room, text, schema), view.state.doc, label);
        await null;
      }
      assert.deepEqual([...view.errors, ...other.errors], []);
    }
  });

  test(`any rich text is valid in the ${name} schema, and editing loses none of it`, async (t) => {
    const room = await openRoom(t);
    for (let seed = 0; seed < SEEDS; seed += 1) {
      const [random, text] = [seeded(seed), `body${seed}`];
      const view = openEditor(t, room, { schema, text });
      const patches = patchesOf(room, text);
      for (let step = 0; step < 80; step += 1) {
        await null;
        const label = `seed ${seed}, step ${step}`;
        if (random(2) === 0) {
          foreignEdit(random, room, text);
        } else {
          const [unknown, saved] = [charts(room, text), patches.length];
          const tr = randomEdit(random, view);
          assert.equal(patches.length, saved, `${label}: selecting writes nothing`);
          if (tr) view.dispatch(tr);
          if (tr) assert.equal(lettersIn(view.state.doc), lettersIn(tr.doc), label);
          assert.equal(charts(room, text), unknown, label);
        }
        view.state.doc.check();
        assertSame(view.state.doc, richTextDoc(room, text, schema), label);
        assert.equal(lettersIn(view.state.doc), lettersOf(room, text), label);
      }
      assert.deepEqual(view.errors, []);
    }
  });

  test(`each edit in the ${name} schema can be undone and redone`, async (t) => {
    const room = await openRoom(t);
    for (let seed = 0; seed < SEEDS; seed += 1) {
      const [random, text] = [seeded(2000 + seed), `body${seed}`];
      const undoManager = room.undoManager({ keys: [text] });
      const view = openEditor(t, room, { schema, text, undoManager });
      const docs = [view.state.doc];
      const patches = patchesOf(room, text);
      for (let step = 0; step < 30; step += 1) {
        await null;
        undoManager.endGroup();
        const tr = randomEdit(random, view);
        if (tr) view.dispatch(tr);
        if (patches.splice(0).length > 0) docs.push(view.state.doc);
      }
      const steps = [
        ...docs
          .slice(0, -1)
          .reverse()
          .map((doc) => [undo, doc]),
        ...docs.slice(1).map((doc) => [redo, doc]),
      ];
      for (const [step, [command, doc]] of steps.entries()) {
        view.run(command);
        assertSame(
          sorted(view.state.doc),
          sorted(doc),
          `seed ${seed}, step ${step} of ${steps.length}`,
        );
      }
      undoManager.stop();
    }
  });

  test(`no edit in the ${name} schema retypes a character that its steps keep`, async (t) => {
    const room = await openRoom(t);
    for (let seed = 0; seed < SEEDS; seed += 1) {
      const [random, text] = [seeded(1000 + seed), `body${seed}`];
      const view = openEditor(t, room, { schema, text });
      view.type("start");
      const patches = patchesOf(room, text);
      for (let step = 0; step < 80; step += 1) {
        await null;
        const tr = randomEdit(random, view);
        if (!tr) continue;
        view.dispatch(tr);
        let inserted = 0;
        tr.steps.forEach((step, index) => {
          const after = tr.docs[index + 1] ?? tr.doc;
          step.getMap().forEach((_start, _end, from, to) => {
            inserted += after.textBetween(from, to).length;
          });
        });
        const splices = patches.splice(0).filter(({ type }) => type === "rich_splice");
        const typed = splices.flatMap(({ spans }) => spans.map((span) => span.text ?? "")).join("");
        assert.ok(typed.length <= inserted, `seed ${seed}, step ${step}: it typed "${typed}"`);
      }
    }
  });
}
