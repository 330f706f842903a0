// What a cell of any kind shows.

import type { Allowance } from "./excerpt.js";
import { make } from "./page.js";
import { isFields, type Json, written } from "./past.js";
import { isDelta, richText } from "./rich-text.js";

/** JSON up to this long stays on one line. */
const SHORT = 48;

export function kindName(kind: string | undefined): string {
  return kind?.replace("_", " ") ?? "value";
}

function outline(value: Json, isDocument: boolean, allowance: Allowance): HTMLElement {
  if (isDocument && isDelta(value)) return richText(value, allowance);
  const children = Array.isArray(value) || isFields(value) ? Object.entries(value) : [];
  const isFlat = !isDocument && written(value).length <= SHORT;
  if (children.length === 0 || isFlat) return make("span", "json", allowance.text(written(value)));
  const made = make("dl", "outline");
  for (const [name, child] of allowance.some(children)) {
    made.append(
      make("dt", Array.isArray(value) ? "index" : "", allowance.text(name)),
      make("dd", "", outline(child, isDocument, allowance)),
    );
  }
  return made;
}

export function shown(value: Json, kind: string | undefined, allowance: Allowance): HTMLElement {
  if (kind === "rich_text" && isDelta(value)) return richText(value, allowance);
  const isText = kind === "text" || kind === "tree";
  if (isText && typeof value === "string") return make("span", "text", allowance.text(value));
  return outline(value, kind === "document", allowance);
}
