// CodeMirror's changes, to and from the room's. Only "\n" ends a line, so positions are the same.

import { ChangeSet, type Text } from "@codemirror/state";
import { diff, type Replacement, splitsPair } from "./diff.js";

/** What makes `after` of `before`. */
export function changesBetween(before: Text, after: string, caret: number): ChangeSet {
  return ChangeSet.of(diff(before.toString(), after, caret), before.length, "\n");
}

/** Replacements that each count those before them as made, as one change of a text of `length`. */
export function changesInTurn(steps: readonly Replacement[], length: number): ChangeSet {
  let sets = [ChangeSet.empty(length)];
  for (const step of steps) {
    sets.push(ChangeSet.of(step, (sets.at(-1) as ChangeSet).newLength, "\n"));
  }
  // In pairs, since one by one is quadratic in the thousands of steps of a catch-up.
  while (sets.length > 1) {
    sets = sets.flatMap((set, index, all) => {
      const next = all[index + 1];
      return index % 2 === 1 ? [] : [next ? set.compose(next) : set];
    });
  }
  return sets[0] as ChangeSet;
}

/**
 * The same change, in whole scalars. CodeMirror compares units, so when an input method turns one
 * emoji into another it may replace only the second half.
 */
export function inWholeScalars(changes: ChangeSet, before: Text, after: Text): ChangeSet {
  const splits = (text: Text, pos: number) =>
    pos > 0 && splitsPair(text.sliceString(pos - 1, pos + 1), 1);
  const widened: { from: number; to: number; insert: Text }[] = [];
  changes.iterChangedRanges((from, to, fromAfter, toAfter) => {
    const left = Number(splits(before, from));
    const right = Number(splits(before, to));
    const insert = after.slice(fromAfter - left, toAfter + right);
    widened.push({ from: from - left, to: to + right, insert });
  });
  return ChangeSet.of(widened, before.length);
}

/** Splits a change into what keeps clear of a range, and what is left to do after that. */
export function splitAround(
  changes: ChangeSet,
  range: { from: number; to: number },
): [clear: ChangeSet, rest: ChangeSet] {
  const clear: { from: number; to: number; insert: Text }[] = [];
  const rest: typeof clear = [];
  let shift = 0;
  changes.iterChanges((from, to, _from, _to, insert) => {
    if (from <= range.to && to >= range.from) {
      rest.push({ from: from + shift, to: to + shift, insert });
    } else {
      clear.push({ from, to, insert });
      shift += insert.length - (to - from);
    }
  });
  return [ChangeSet.of(clear, changes.length), ChangeSet.of(rest, changes.length + shift)];
}
