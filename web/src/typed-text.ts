// Recovers what someone has typed from the edits alone, since the text that they were made on may be gone.

import type { Edit } from "./records.js";

/** Characters that someone has inserted side by side, and where they now start. */
interface Run {
  start: number;
  characters: string[];
}

/** A step of a Quill delta. It counts characters, and an embed is one. */
interface Step {
  retain?: number;
  delete?: number;
  insert?: unknown;
}

const TEXT_OPS = /^(doc_)?(splice|rich_\w+|(un)?mark|(split|set)_block)$/;

/** A name for the text that an edit changes, if it changes one: a cell, or a node of a document. */
export function textOf({ op, key, path }: Edit): string | undefined {
  return TEXT_OPS.test(op) ? JSON.stringify([key, path]) : undefined;
}

function stepsOf({ op, pos, delete: count, text, value }: Edit): Step[] {
  const there = [{ retain: Number(pos) }, { delete: Number(count ?? 0) }];
  if (op.endsWith("splice")) return [...there, ...((value as Step[]) ?? [{ insert: text }])];
  if (op.endsWith("split_block")) return [...there, { insert: "\n" }];
  return op.endsWith("rich_quill") ? (value as Step[]) : [];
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

function follow(runs: Run[], steps: Step[]): void {
  let pos = 0;
  for (const step of steps) {
    pos += step.retain ?? 0;
    if (step.delete) remove(runs, pos, step.delete);
    if (!step.insert) continue;
    const characters = typeof step.insert === "string" ? [...step.insert] : [" "];
    insert(runs, pos, characters);
    pos += characters.length;
  }
}

/** What some edits have added to texts, with their corrections made. Each passage starts a line. */
export function typedText(edits: Edit[]): string {
  const texts = new Map<string, Run[]>();
  for (const edit of edits) {
    const text = textOf(edit);
    if (text === undefined) continue;
    const runs = texts.get(text) ?? [];
    texts.set(text, runs);
    follow(runs, stepsOf(edit));
  }
  return [...texts.values()]
    .flatMap((runs) => runs.sort((one, other) => one.start - other.start))
    .map((run) => run.characters.join("").trim())
    .filter(Boolean)
    .join("\n");
}
