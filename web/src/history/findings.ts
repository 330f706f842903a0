// The forms of `wire/src/native/finding.rs`, as this package's records.

import type { CellKind } from "../cells.js";
import type { Json } from "../json.js";
import type {
  ActivityEntry,
  ActivityPage,
  ActivityQuery,
  Difference,
  Differences,
  Overview,
  Passage,
  PastCells,
  TextChange,
  Version,
} from "./records.js";

type Timed<T> = Omit<T, "time"> & { time_micros: number };

export interface FoundOverview extends Pick<Overview, "earliest" | "latest"> {
  epoch: number;
  whole_from: number;
  versions: Timed<Version>[];
}

export interface FoundActivity {
  entries: FoundEntry[];
  next: { after: number | null; through: number | null } | null;
  offline?: true;
}

interface FoundEntry
  extends Timed<Pick<ActivityEntry, "epoch" | "author" | "message" | "mutator">> {
  first_epoch: number;
  changes: FoundDifference[];
  truncated?: true;
}

interface FoundDifference extends Partial<Pick<Difference, "kind" | "before" | "after" | "edits">> {
  key: string;
  created?: true;
  deleted?: true;
  truncated?: true;
  text?: FoundTextChange[];
}

interface FoundTextChange extends Partial<Omit<TextChange, "marksAdded" | "marksRemoved">> {
  pos: number;
  marks_added?: Record<string, Json>;
  marks_removed?: Record<string, Json>;
}

interface FoundPage {
  next: string | null;
  erased: string[];
}

export interface FoundCells<T> extends FoundPage {
  cells: Record<string, T>;
  kinds: Record<string, CellKind>;
}

export interface FoundDifferences extends FoundPage, Pick<Differences, "from" | "to"> {
  changes: FoundDifference[];
}

export interface FoundPassage {
  author: string | null;
  text: string;
}

export function overviewFrom({ earliest, whole_from, latest, versions }: FoundOverview): Overview {
  return { earliest, wholeFrom: whole_from, latest, versions: versions.map(dated) };
}

/** The next page differs only in its epochs. */
export function activityFrom(found: FoundActivity, query: ActivityQuery): ActivityPage {
  const page: ActivityPage = { entries: found.entries.map(entryFrom), isOffline: !!found.offline };
  if (!found.next) return page;
  const { after, through } = found.next;
  const next = { ...query, ...(after !== null && { after }), ...(through !== null && { through }) };
  return { ...page, next };
}

export function cellsFrom<T>(found: FoundCells<T>): PastCells<T> {
  const kinds = new Map(Object.entries(found.kinds));
  // An object has put the keys that look like indexes first.
  const cells = Object.entries(found.cells).sort(([one], [other]) => compareKeys(one, other));
  return {
    cells: cells.map(([key, value]) => [key, value, kinds.get(key) ?? "value"]),
    ...pageFrom(found),
  };
}

export function differencesFrom(found: FoundDifferences): Differences {
  const { from, to, changes } = found;
  return { from, to, changes: changes.map(differenceFrom), ...pageFrom(found) };
}

/** They are all of a text, so their lengths give their positions. */
export function passagesFrom(found: FoundPassage[]): Passage[] {
  let end = 0;
  return found.map(({ author, text }) => {
    const start = end;
    end += text.length;
    return { start, end, ...(author !== null && { author }), text };
  });
}

function dated<T extends { time_micros: number }>({ time_micros, ...rest }: T) {
  return { ...rest, time: new Date(Math.floor(Number(time_micros) / 1000)) };
}

function entryFrom({ first_epoch, changes, truncated, ...rest }: FoundEntry): ActivityEntry {
  return {
    ...dated(rest),
    firstEpoch: first_epoch,
    changes: changes.map(differenceFrom),
    isTruncated: !!truncated,
  };
}

function differenceFrom(found: FoundDifference): Difference {
  const { kind = "value", created, deleted, truncated, text = [], edits = [], ...rest } = found;
  return {
    ...{ ...rest, kind, isCreated: !!created, isDeleted: !!deleted },
    ...{ text: text.map(textChangeFrom), edits, isTruncated: !!truncated },
  };
}

function textChangeFrom(found: FoundTextChange): TextChange {
  const { marks_added: marksAdded = {}, marks_removed: marksRemoved = {}, ...rest } = found;
  return { deleted: "", inserted: "", marked: "", ...rest, marksAdded, marksRemoved };
}

function pageFrom({ next, erased }: FoundPage): Pick<PastCells, "next" | "erased"> {
  return next === null ? { erased } : { next, erased };
}

/** A room orders its keys by their scalars, whereas `<` would by UTF-16 units. */
function compareKeys(one: string, other: string): number {
  let at = 0;
  while (at < one.length && one[at] === other[at]) at += 1;
  return (one.codePointAt(at) ?? -1) - (other.codePointAt(at) ?? -1);
}
