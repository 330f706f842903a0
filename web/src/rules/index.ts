// The types of a `rules.js`, and what it may import. A hub has this module built in.

import type { Rights } from "../admissions.js";
import type { CellKind, CellValue } from "../cells.js";
import type { Json } from "../json.js";
import type { Transaction } from "../transaction.js";

export { ExactNumber, type Json } from "../json.js";
export type { Condition, Transaction } from "../transaction.js";

// biome-ignore lint/suspicious/noExplicitAny: only the app knows what its provider says, or what its calls take.
type Any = any;

/** All that a token says. Without a token it is empty. */
export type Claims = Readonly<Record<string, Any>>;

/** Whom a rule is deciding for. */
export interface Who {
  /** It is `""` on a hub that checks no tokens. */
  readonly subject: string;
  readonly claims: Claims;
}

/** Where and when. */
export interface Setting {
  readonly room: string;
  /** In milliseconds since 1970: by the hub's clock, and in a prediction by this device's. */
  readonly now: number;
  /** Whether this is a client's guess, which should leave out what only the hub can know, such as a serial number. */
  readonly isPrediction?: boolean;
}

/** Reads, decides and writes as one save. It cannot be async. What it returns goes to the caller, and into the log. */
export type Mutator<Args = Any> = (
  tx: Transaction,
  args: Args,
  who: Who,
  setting: Setting,
) => unknown;

export type Mutators = Readonly<Record<string, Mutator>>;

/** A save that fits its room, just before it would be accepted. */
export interface Review extends Omit<Setting, "isPrediction"> {
  readonly who: Who;
  /** The keys that it changes, in order. */
  readonly keys: readonly string[];
  /** The mutator that has made its changes, if one has. */
  readonly mutator: string | undefined;
  /** Any cell, as it is without the save. */
  before<T = CellValue>(key: string): T | undefined;
  /** Any cell, as it would be with the save. */
  after<T = CellValue>(key: string): T | undefined;
  /** A cell's kind without the save. */
  kindBefore(key: string): CellKind | undefined;
  /** A cell's kind with the save, which may replace it with another that looks the same. */
  kindAfter(key: string): CellKind | undefined;
  /** The keys that start with `prefix` without the save, in order. */
  keysBefore(prefix: string): string[];
}

/** Throws to hand the save back, with the error's message as the reason. */
export type Validate = (save: Review) => void;

/** Gives a token its rooms, or throws to refuse it. Whoever owns a room may admit and invite others to it. */
export type RightsOf = (claims: Claims) => (Rights & { own?: string[] }) | undefined;

/** One field of some cells. */
export interface Field {
  /** A pattern of keys, in which `*` is one segment. */
  keys: string;
  /** A member of each cell's object, with dots or as a list to go deeper. Without it, the whole value. */
  field?: string | readonly string[];
  /** A pattern of rooms. Default: all. */
  rooms?: string;
}

/** A field whose value no two cells of a room may share. */
export interface Unique extends Field {
  ignoreCase?: boolean;
}

/** What a chart's mutator is called with. Without an event, it starts the chart in that cell. */
export interface ChartEvent {
  key: string;
  event?: string;
  data?: Any;
}

/** A state chart that governs a field. Its name among `charts` is that of its mutator. */
export interface ChartRule extends Field {
  chart: Json;
  guards?: Readonly<Record<string, (who: Who) => boolean>>;
  actions?: Readonly<Record<string, Mutator<ChartEvent>>>;
  /** Who may delete it before the chart is done. */
  deletable?: (who: Who) => boolean;
}

export type Charts = Readonly<Record<string, ChartRule>>;

/** Thrown by a rule, it hands the save back as conflicted: the room has changed, or another has won. */
export class Conflict extends Error {
  override readonly name = "Conflict";
}

/** Thrown by a rule, it decides nothing: the author's queue in this room waits, and is sent again. */
export class Later extends Error {
  override readonly name = "Later";
  /** In milliseconds since 1970. */
  readonly until: number;

  constructor(message: string, until: number | Date) {
    super(message);
    this.until = Number(until);
  }
}
