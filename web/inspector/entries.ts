// An entry of activity, in words.

import { type Allowance, excerpt } from "./excerpt.js";
import { make } from "./page.js";
import {
  type Difference,
  type Entry,
  type Fields,
  type Json,
  type TextChange,
  written,
} from "./past.js";
import { markName } from "./rich-text.js";
import { kindName, shown } from "./values.js";

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function textLine(change: TextChange, allowance: Allowance): HTMLElement {
  const part = (tag: "del" | "ins" | "span", text: string | undefined) =>
    text ? [make(tag, "text", allowance.text(text).replaceAll("\n", "↵"))] : [];
  const marks = (sign: string, className: string, fields: Fields = {}) =>
    Object.entries(fields).map(([name, value]) =>
      make("span", `chip ${className}`, allowance.text(`${sign}${markName(name, value)}`)),
    );
  return make("div", "line", [
    make("span", "place", `${change.path ? `${change.path} ` : ""}at ${change.pos}`),
    ...part("del", change.deleted),
    ...part("ins", change.inserted),
    ...part("span", change.marked),
    ...marks("−", "lost", change.marks_removed),
    ...marks("+", "gained", change.marks_added),
  ]);
}

function editLine({ op, key: _, from, path, ...rest }: Fields, allowance: Allowance): HTMLElement {
  const word = (value: Json) => (typeof value === "string" ? value : written(value));
  const fields = Object.entries(rest).map(([name, value]) =>
    name === "value" ? written(value) : `${name} ${written(value)}`,
  );
  const verb = word(op ?? "")
    .replace(/^doc_/, "")
    .replaceAll("_", " ");
  const places = [from, path].flatMap((place) => (place ? [word(place)] : []));
  return make("div", "line", [
    make("span", "place", verb),
    make("span", "json", allowance.text(`${places.join(" → ")} ${fields.join(", ")}`.trim())),
  ]);
}

function difference(change: Difference, allowance: Allowance): HTMLElement {
  const { key, kind, before, after, text = [], edits = [] } = change;
  const fate = change.created ? ", created" : change.deleted ? ", deleted" : "";
  const label = [make("bdi", "key", key), make("span", "soft", `${kindName(kind)}${fate}`)];
  const made = make("div", "change", make("div", "line", label));
  for (const it of allowance.some(text)) made.append(textLine(it, allowance));
  // The edits of a document say more than the whole of it twice.
  const hasValues = before !== undefined || after !== undefined;
  if (!hasValues || (kind === "document" && !fate && text.length + edits.length > 0)) {
    for (const it of allowance.some(edits)) made.append(editLine(it, allowance));
  } else {
    const side = (tag: "del" | "ins", value: Json | undefined) =>
      value === undefined ? [] : [make(tag, "value", shown(value, kind, allowance))];
    const arrow = before !== undefined && after !== undefined ? [make("span", "soft", "→")] : [];
    made.append(make("div", "line", [...side("del", before), ...arrow, ...side("ins", after)]));
  }
  if (change.truncated) made.append(make("div", "soft", "It is too large to show."));
  return made;
}

function author(name: string): HTMLElement {
  const made = make("bdi", "author", name || "anonymous");
  const hue = [...name].reduce((sum, it) => (sum * 31 + it.charCodeAt(0)) % 360, 200);
  made.style.setProperty("--hue", String(hue));
  return made;
}

export function entryRow(entry: Entry, choose: (epoch: number) => void): HTMLElement {
  const { epoch, first_epoch: first } = entry;
  const button = make("button", "heading", [
    author(entry.author),
    make("time", "soft", TIME.format(entry.time_micros / 1000)),
    make("span", "epochs", first === epoch ? `${epoch}` : `${first}–${epoch}`),
  ]);
  button.title = `Show the room at epoch ${epoch}`;
  button.onclick = () => choose(epoch);
  const changes = (allowance: Allowance) =>
    Array.from(allowance.some(entry.changes), (change) => difference(change, allowance));
  return make("li", "entry", [
    button,
    ...(entry.message ? [make("p", "message", entry.message)] : []),
    ...(entry.mutator ? [make("p", "soft", `By the mutator ${entry.mutator}`)] : []),
    excerpt(changes),
    ...(entry.truncated ? [make("p", "soft", "It has more changes than a page can hold.")] : []),
  ]);
}
