// A small change between two texts, for when the room gives a text whole.

/** Replaces `from` to `to` of the old text. */
export interface Replacement {
  from: number;
  to: number;
  insert: string;
}

type Hunk = [fromOld: number, toOld: number, fromNew: number, toNew: number];

// A search costs the square of its edits. Past these, a range is replaced whole.
const MAX_LINE_EDITS = 1000;
const MAX_SCALAR_EDITS = 250;

/**
 * Compares lines, and then the scalars of those that differ. Where repeated characters leave a
 * choice, the change ends at `caret`, as typing does.
 */
export function diff(before: string, after: string, caret: number): Replacement[] {
  const byLine = refine(before, { from: 0, to: before.length, insert: after }, caret, (text) => [
    text.split(/(?<=\n)/),
    MAX_LINE_EDITS,
  ]);
  return byLine.flatMap((lines) =>
    refine(before, lines, caret, (text) => [[...text], MAX_SCALAR_EDITS]),
  );
}

/** Whether a position is between the halves of a surrogate pair. */
export function splitsPair(text: string, pos: number): boolean {
  return (text.codePointAt(pos - 1) ?? 0) > 0xffff;
}

function refine(
  before: string,
  whole: Replacement,
  caret: number,
  split: (text: string) => [tokens: string[], maxEdits: number],
): Replacement[] {
  const trimmed = trim(before, whole, caret);
  const { from, to, insert } = trimmed;
  if (from === to || insert === "") return from === to && insert === "" ? [] : [trimmed];
  const [[old, maxEdits], [fresh]] = [split(before.slice(from, to)), split(insert)];
  const starts = [from];
  for (const token of old) starts.push((starts.at(-1) as number) + token.length);
  return (
    shortestEdit(old, fresh, maxEdits)?.map(([fromOld, toOld, fromNew, toNew]) => ({
      from: starts[fromOld] as number,
      to: starts[toOld] as number,
      insert: fresh.slice(fromNew, toNew).join(""),
    })) ?? [trimmed]
  );
}

function trim(before: string, { from, to, insert }: Replacement, caret: number): Replacement {
  let [start, end] = [0, insert.length];
  const trimEnd = (limit: number) => {
    while (to > limit && end > start && before[to - 1] === insert[end - 1]) {
      to--;
      end--;
    }
  };
  trimEnd(Math.max(from, caret));
  while (from < to && start < end && before[from] === insert[start]) {
    from++;
    start++;
  }
  trimEnd(from);
  const left = Number(splitsPair(before, from) || splitsPair(insert, start));
  const right = Number(splitsPair(before, to) || splitsPair(insert, end));
  if (from === to && start === end) return { from, to, insert: "" };
  return { from: from - left, to: to + right, insert: insert.slice(start - left, end + right) };
}

/** Myers's search. `rounds[edits][step]` is how far into `old` a path with `step` deletions gets. */
function shortestEdit(old: string[], fresh: string[], maxEdits: number): Hunk[] | undefined {
  const rounds: Int32Array[] = [];
  for (let edits = 0; edits <= maxEdits; edits++) {
    const [last, round] = [rounds.at(-1), new Int32Array(edits + 1)];
    rounds.push(round);
    for (let step = 0; step <= edits; step++) {
      let inOld = last ? entry(last, step).inOld : 0;
      let inNew = inOld + edits - 2 * step;
      while (inOld < old.length && old[inOld] === fresh[inNew]) {
        inOld++;
        inNew++;
      }
      round[step] = inOld;
      if (inOld === old.length && inNew === fresh.length) return retrace(rounds, step);
    }
  }
  return undefined;
}

/** The further of the two ways on from the round before: a deletion, or an insertion. */
function entry(last: Int32Array, step: number): { inOld: number; isDeletion: boolean } {
  const [deleted, inserted] = [(last[step - 1] ?? -2) + 1, last[step] ?? -1];
  return { inOld: Math.max(deleted, inserted), isDeletion: deleted > inserted };
}

function retrace(rounds: Int32Array[], lastStep: number): Hunk[] {
  const hunks: Hunk[] = [];
  for (let edits = rounds.length - 1, step = lastStep; edits > 0; edits--) {
    const { inOld, isDeletion } = entry(rounds[edits - 1] as Int32Array, step);
    const inNew = inOld + edits - 2 * step;
    const next = hunks.at(-1);
    const [, toOld, , toNew] =
      next?.[0] === inOld && next[2] === inNew ? (hunks.pop() as Hunk) : [0, inOld, 0, inNew];
    hunks.push([inOld - Number(isDeletion), toOld, inNew - Number(!isDeletion), toNew]);
    if (isDeletion) step--;
  }
  return hunks.reverse();
}
