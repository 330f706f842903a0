// An editor makes a save of each keystroke, so one refusal can be many drafts. People want to see one.

import type { Draft } from "./records.js";
import { textOf, typedText } from "./typed-text.js";

/** Drafts that are one piece of work to their author. */
export interface DraftGroup {
  /** Oldest first, which is the order to retry them in. The first has the reason to show. */
  drafts: [Draft, ...Draft[]];
  /** What they have added to texts, with its corrections made, or `""`. Each passage starts a line. Calls add nothing to it. */
  text: string;
}

/** The text that a returned save has edited, if it has done nothing else. */
function onlyTextOf({ call, edits, reason }: Draft): string | undefined {
  if (call || reason.code === "kept") return undefined;
  const [text, ...others] = new Set(edits.map(textOf));
  return others.length === 0 ? text : undefined;
}

/** Puts each of a room's drafts with the one that it depends on, or else with those of the same text. */
export function groupDrafts(drafts: readonly Draft[]): DraftGroup[] {
  const groups: DraftGroup["drafts"][] = [];
  const byIdOrText = new Map<number | string | undefined, DraftGroup["drafts"]>();
  for (const draft of drafts) {
    const text = onlyTextOf(draft);
    let group = byIdOrText.get(draft.dependsOn) ?? byIdOrText.get(text);
    if (group) {
      group.push(draft);
    } else {
      group = [draft];
      groups.push(group);
    }
    byIdOrText.set(draft.id, group);
    if (text !== undefined) byIdOrText.set(text, group);
  }
  return groups.map((drafts) => ({
    drafts,
    text: typedText(drafts.flatMap(({ call, edits }) => (call ? [] : edits))),
  }));
}
