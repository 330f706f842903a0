// The CodeMirror binding's arithmetic, which needs no browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Text } from "@codemirror/state";
import { changesBetween, changesInTurn, splitAround } from "../dist/codemirror/changes.js";
import { diff } from "../dist/codemirror/diff.js";
import { seeded } from "./support/hub.js";

// The first two emoji share their first half, and the first and the last their second.
const SCALARS = ["a", "b", " ", "\n", "\r", "😀", "😁", "🈀"];
const textOf = (string) => Text.of(string.split("\n"));
const some = (random, most) =>
  Array.from({ length: random(most + 1) }, () => SCALARS[random(SCALARS.length)]).join("");

/** A text, some edits of it in turn, and what they leave. */
function edited(random) {
  const before = some(random, 40);
  let after = before;
  const steps = Array.from({ length: random(6) }, () => {
    const scalars = [...after];
    const start = random(scalars.length + 1);
    const [from, to] = [start, start + random(4)].map((at) => scalars.slice(0, at).join("").length);
    const insert = some(random, 3);
    after = after.slice(0, from) + insert + after.slice(to);
    return { from, to, insert };
  });
  return { before, steps, after };
}

test("a diff makes the one text of the other, in whole scalars", () => {
  for (let seed = 0; seed < 3000; seed++) {
    const random = seeded(seed);
    const { before, after } = edited(random);
    const caret = random(before.length + 1);
    const made = changesBetween(textOf(before), after, caret).apply(textOf(before));
    assert.equal(made.toString(), after, `seed ${seed}`);
    for (const { from, to, insert } of diff(before, after, caret)) {
      const parts = [before.slice(0, from), before.slice(to), insert];
      assert.ok(
        parts.every((part) => part.isWellFormed()),
        `seed ${seed}`,
      );
    }
  }
});

test("a diff leaves what is between two changes", () => {
  assert.deepEqual(diff("one X two\nthree Y\nfour", "one two\nthree \nfour!", 0), [
    { from: 4, to: 6, insert: "" },
    { from: 16, to: 17, insert: "" },
    { from: 22, to: 22, insert: "!" },
  ]);
});

test("among repeated characters a diff takes those before the caret", () => {
  assert.deepEqual(diff("aaaa", "aaa", 2), [{ from: 1, to: 2, insert: "" }]);
});

test("texts with too little in common are replaced whole", () => {
  const lines = (word) => Array.from({ length: 5000 }, (_, line) => `${word}${line}`).join("\n");
  const [before, after] = [`<${lines("a")}a>`, `<${lines("b")}b>`];
  assert.deepEqual(diff(before, after, 0), [
    { from: 1, to: before.length - 1, insert: after.slice(1, -1) },
  ]);
});

test("patches become one change, which can be made in two parts around a range", () => {
  for (let seed = 0; seed < 1000; seed++) {
    const random = seeded(seed);
    const { before, steps, after } = edited(random);
    const from = random(before.length + 1);
    const range = { from, to: from + random(before.length - from + 1) };
    const [clear, rest] = splitAround(changesInTurn(steps, before.length), range);
    assert.equal(rest.apply(clear.apply(textOf(before))).toString(), after, `seed ${seed}`);
    assert.equal(clear.touchesRange(range.from, range.to), false, `seed ${seed}`);
  }
});
