import type { Edit } from "syncline";

/** Characters that someone has inserted side by side, and where they now start. */
interface Run {
  start: number;
  characters: string[];
}

/** An edit inserts a string, or a Quill delta. Its positions count characters, and an embed is one. */
function insertedBy({ text, value }: Edit): string[] {
  const parts = (value ?? [{ insert: text ?? "" }]) as { insert: unknown }[];
  return parts.flatMap(({ insert }) => (typeof insert === "string" ? [...insert] : [" "]));
}

function remove(runs: Run[], pos: number, count: number): void {
  for (const run of runs) {
    const [from, to] = [Math.max(pos - run.start, 0), Math.max(pos + count - run.start, 0)];
    run.characters.splice(from, to - from);
    if (run.start > pos) run.start = Math.max(run.start - count, pos);
  }
}

function insert(runs: Run[], pos: number, characters: string[]): void {
  const within = runs.find((run) => run.start <= pos && pos <= run.start + run.characters.length);
  for (const run of runs) if (run !== within && run.start >= pos) run.start += characters.length;
  if (within) {
    const rest = within.characters.splice(pos - within.start);
    within.characters = within.characters.concat(characters, rest);
  } else {
    runs.push({ start: pos, characters });
  }
}

/** What some edits of a rich text have added to it, with their corrections made. Each passage starts a line. */
export function typedText(edits: Edit[]): string {
  const runs: Run[] = [];
  for (const edit of edits.filter(({ op }) => op === "rich_splice")) {
    remove(runs, Number(edit.pos), Number(edit.delete ?? 0));
    insert(runs, Number(edit.pos), insertedBy(edit));
  }
  runs.sort((one, other) => one.start - other.start);
  const passages = runs.map((run) => run.characters.join("").trim());
  return passages.filter(Boolean).join("\n");
}
