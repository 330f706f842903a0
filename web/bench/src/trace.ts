// Recorded keystrokes, in the format of https://github.com/josephg/editing-traces.

import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { gunzipSync } from "node:zlib";

export type Patch = [pos: number, count: number, text: string];

/** One author's edits, from an empty text to `end`. */
export interface Trace {
  transactions: Patch[][];
  end: string;
}

interface TraceFile {
  startContent?: string;
  endContent: string;
  txns: { parents?: number[]; patches: Patch[] }[];
}

const EXTENSION = /\.json(\.gz)?$/;

/** Every trace in a folder and below, by name. */
export function findTraces(folder: string): { name: string; path: string }[] {
  return readdirSync(folder, { recursive: true, encoding: "utf8" })
    .filter((path) => EXTENSION.test(path))
    .map((path) => ({ name: basename(path).replace(EXTENSION, ""), path: join(folder, path) }))
    .sort((one, other) => one.name.localeCompare(other.name));
}

/** Reads a trace, unless it is a concurrent one. */
export function readTrace(path: string): Trace | undefined {
  const bytes = readFileSync(path);
  const file: TraceFile = JSON.parse(String(path.endsWith(".gz") ? gunzipSync(bytes) : bytes));
  if (file.txns.some(({ parents }) => parents)) return undefined;
  const transactions = file.txns.map(({ patches }) =>
    patches.map(([pos, count, text]): Patch => [pos, count, narrow(text)]),
  );
  if (file.startContent) transactions.unshift([[0, 0, narrow(file.startContent)]]);
  return { transactions, end: narrow(file.endContent) };
}

/** A trace counts characters and the libraries UTF-16 units, which agree once there are no pairs. */
function narrow(text: string): string {
  return text.replace(/[\u{10000}-\u{10ffff}]/gu, "_");
}
