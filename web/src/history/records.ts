// What a hub tells of a room's past.

import type { CellKind } from "../cells.js";
import type { Json } from "../json.js";
import type { Edit } from "../records.js";

/** Just after the save with an epoch, after the last save by a time, or the version with a name. */
export type Point = number | Date | string;

/** The cells under a prefix, or just one. */
export type Keys = string | { key: string };

/** Which entries a page of activity has. The default is the latest 50 of the whole room. */
export interface ActivityQuery {
  /** Only the changes of the cells under this. */
  prefix?: string;
  /** Or only those of this cell. */
  key?: string;
  /** Only this principal's. */
  author?: string;
  /** Only those at this time or later. */
  since?: Date;
  /** Only those before this time. */
  until?: Date;
  /** Only those after this epoch. */
  after?: number;
  /** Only those at this epoch or earlier. */
  through?: number;
  oldestFirst?: boolean;
  /** About how many, up to 1,000. A page does not end while people are typing, and may end early. */
  limit?: number;
}

export interface ActivityPage {
  entries: ActivityEntry[];
  /** What to ask for next, unless this is the last page. */
  next?: ActivityQuery;
  /** Whether the hub is out of reach, and this is the page as it was last fetched. */
  isOffline: boolean;
}

/** One save, or one author's run of typing in one cell. */
export interface ActivityEntry {
  /** That of its last save. */
  epoch: number;
  firstEpoch: number;
  /** The principal that the hub has verified. It is empty on a hub that names none. */
  author: string;
  /** When the hub accepted its last save. */
  time: Date;
  /** Only those who may read all of the save see this. */
  message?: string;
  /** Only readers of the whole room see this. */
  mutator?: string;
  /** In key order. */
  changes: Difference[];
  /** Whether it has more changes than a page can hold. */
  isTruncated: boolean;
}

/** How one cell has changed. */
export interface Difference {
  key: string;
  kind: CellKind;
  /** What it showed. A CRDT that was edited has this and `after` only if it is small, and a text never. */
  before?: Json;
  after?: Json;
  isCreated: boolean;
  isDeleted: boolean;
  text: TextChange[];
  /** Any other edits of a CRDT. */
  edits: Edit[];
  /** Whether its content is left out, since it is too large for a page. */
  isTruncated: boolean;
}

/** Text that has gone or come at one place, or whose marks have. */
export interface TextChange {
  /** Which text, if the cell is a document. */
  path?: string;
  /** Where it began when it was made. This counts Unicode scalars, not UTF-16 units, since the text of that moment is not here. */
  pos: number;
  deleted: string;
  inserted: string;
  /** The text that has gained or lost marks. */
  marked: string;
  /** A block's type is the mark `block`, and an embed's content `embed`. */
  marksAdded: Record<string, Json>;
  marksRemoved: Record<string, Json>;
}

/** Which cells a page has. The default is the first 1,000 of the whole room. */
export interface PageQuery extends Pick<ActivityQuery, "prefix" | "key"> {
  /** The `next` of the page before. */
  start?: string;
  /** Up to 10,000. A page may end early, and even be empty. */
  limit?: number;
}

/** Some cells as they were. */
export interface PastCells<T = Json> {
  /** In key order. */
  cells: [key: string, value: T, kind: CellKind][];
  /** Where the next page starts, unless this is the last. */
  next?: string;
  /** The prefixes that are left out, since their past has been erased. */
  erased: string[];
}

/** Some of the cells that differ between two epochs. Ask for the next page between those. */
export interface Differences extends Pick<PastCells, "next" | "erased"> {
  from: number;
  to: number;
  /** In key order. */
  changes: Difference[];
}

/** A range of a text that one principal has written, in UTF-16 units. */
export interface Passage {
  start: number;
  end: number;
  /** It is unknown for what the hub has written for someone, once that save is no longer kept. */
  author?: string;
  text: string;
}

/** How much a hub keeps of a room's past. */
export interface Overview {
  /** The earliest epoch whose state is kept without a name. */
  earliest: number;
  /** The earliest from which on nothing has been erased. */
  wholeFrom: number;
  latest: number;
  /** Oldest first. */
  versions: Version[];
}

/** A point with a name. */
export interface Version {
  name: string;
  epoch: number;
  /** Who has named it, and when. */
  author: string;
  time: Date;
}

/** An archive, whole or in chunks that may end anywhere. A stream of Node is an async iterable. */
export type ArchiveContent =
  | Uint8Array
  | string
  | Blob
  | ReadableStream<Uint8Array | string>
  | AsyncIterable<Uint8Array | string>
  | Iterable<Uint8Array | string>;
