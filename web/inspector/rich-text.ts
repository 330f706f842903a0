// A Quill delta, as it would look. No address in it is followed or loaded.

import type { Allowance } from "./excerpt.js";
import { make, visible } from "./page.js";
import { type Fields, isFields, type Json, written } from "./past.js";

type Insertion = { insert: Json; attributes?: Fields };

const MARKS = new Set(["bold", "italic", "underline", "strike", "code", "link"]);
const BULLETS = new Map<Json | undefined, string>([
  ["bullet", "•"],
  ["checked", "☑"],
  ["unchecked", "☐"],
]);

export function isDelta(value: Json): value is Insertion[] {
  const isInsertion = (item: Json) =>
    isFields(item) &&
    "insert" in item &&
    Object.keys(item).length === (isFields(item.attributes) ? 2 : 1);
  return Array.isArray(value) && value.length > 0 && value.every(isInsertion);
}

export function markName(name: string, value: Json): string {
  return value === true ? name : `${name}: ${typeof value === "string" ? value : written(value)}`;
}

function names(attributes: Fields): string {
  return Object.entries(attributes)
    .map(([name, value]) => markName(name, value))
    .join(", ");
}

function run(text: string, marks: Fields): HTMLElement {
  const classes = Object.keys(marks).map((name) => (MARKS.has(name) ? name : "other-mark"));
  const made = make("span", classes.join(" "), text);
  if (classes.length > 0) made.title = visible(names(marks));
  return made;
}

/** `numbers` counts the items of the ordered lists that are open, by depth. */
function block(runs: HTMLElement[], formats: Fields, numbers: number[]): HTMLElement {
  const { header, list, indent, blockquote, "code-block": code, ...others } = formats;
  const depth = typeof indent === "number" ? Math.min(Math.max(Math.trunc(indent), 0), 12) : 0;
  numbers.length = list ? depth + 1 : 0;
  numbers[depth] = list === "ordered" ? (numbers[depth] ?? 0) + 1 : 0;
  const made = make("div", "block", runs);
  if (header) made.classList.add(header === 1 ? "title" : "heading");
  if (blockquote) made.classList.add("quote");
  if (code) made.classList.add("listing");
  if (list) made.dataset.bullet = BULLETS.get(list) ?? `${numbers[depth]}.`;
  made.style.marginInlineStart = `${depth * 1.4}em`;
  if (Object.keys(others).length > 0) made.append(make("span", "chip", names(others)));
  return made;
}

/** Each run of text, embed or marker, which is a newline. */
function* pieces(delta: Insertion[]): Iterable<[Json, Fields]> {
  for (const { insert, attributes = {} } of delta) {
    const parts = typeof insert === "string" ? insert.split(/(\n)/) : [insert];
    for (const part of parts) if (part !== "") yield [part, attributes];
  }
}

export function richText(delta: Insertion[], allowance: Allowance): HTMLElement {
  const [made, numbers] = [make("div", "rich"), [0]];
  let runs: HTMLElement[] = [];
  for (const [piece, attributes] of allowance.some(pieces(delta))) {
    if (piece === "\n") {
      made.append(block(runs, attributes, numbers));
      runs = [];
    } else if (typeof piece === "string") {
      runs.push(run(allowance.text(piece), attributes));
    } else {
      const embed = isFields(piece) ? names({ ...piece, ...attributes }) : written(piece);
      runs.push(make("span", "chip", allowance.text(embed)));
    }
  }
  if (runs.length > 0) made.append(block(runs, {}, numbers));
  return made;
}
