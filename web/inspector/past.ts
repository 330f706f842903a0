// The routes for a room's past.

/** A number that JavaScript would round, or write otherwise. */
export class Numeral {
  constructor(readonly source: string) {}
}

export type Json = null | boolean | number | Numeral | string | Json[] | Fields;
export type Fields = { [name: string]: Json };

export function isFields(value: Json | undefined): value is Fields {
  const isObject = typeof value === "object" && value !== null;
  return isObject && !Array.isArray(value) && !(value instanceof Numeral);
}

export function written(value: Json): string {
  if (value instanceof Numeral) return value.source;
  if (Array.isArray(value)) return `[${value.map(written).join(", ")}]`;
  if (!isFields(value)) return JSON.stringify(value);
  const fields = Object.entries(value).map(([name, it]) => `${written(name)}: ${written(it)}`);
  return `{${fields.join(", ")}}`;
}

export interface Overview {
  earliest: number;
  whole_from: number;
  latest: number;
  versions: { name: string; epoch: number }[];
}

export interface TextChange {
  path?: string;
  pos: number;
  deleted?: string;
  inserted?: string;
  marked?: string;
  marks_added?: Fields;
  marks_removed?: Fields;
}

export interface Difference {
  key: string;
  kind?: string;
  before?: Json;
  after?: Json;
  created?: boolean;
  deleted?: boolean;
  text?: TextChange[];
  edits?: Fields[];
  truncated?: boolean;
}

export interface Entry {
  epoch: number;
  first_epoch: number;
  author: string;
  time_micros: number;
  message?: string;
  mutator?: string;
  changes: Difference[];
  truncated?: boolean;
}

interface Answers {
  versions: Overview;
  history: { entries: Entry[]; next: string | null };
  "history/cells": {
    epoch: number;
    cells: Fields;
    kinds: Record<string, string>;
    next: string | null;
    erased: string[];
  };
}

export type Query = Record<string, string | number | boolean | undefined>;

function exact(_: string, value: unknown, context?: { source?: string }): unknown {
  const source = typeof value === "number" ? context?.source : undefined;
  return source === undefined || source === String(value) ? value : new Numeral(source);
}

export class Past {
  constructor(
    readonly room: string,
    readonly token: string,
    readonly signal: AbortSignal,
  ) {}

  async get<R extends keyof Answers>(route: R, query: Query = {}): Promise<Answers[R]> {
    const parameters = new URLSearchParams({ room: this.room });
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined) parameters.set(name, String(value));
    }
    const response = await fetch(`v1/${route}?${parameters}`, {
      headers: this.token ? { authorization: `Bearer ${this.token}` } : {},
      signal: this.signal,
    });
    const text = await response.text();
    this.signal.throwIfAborted();
    if (response.ok) return JSON.parse(text, exact);
    const isProblem = response.headers.get("content-type") === "application/problem+json";
    throw new Error(isProblem ? JSON.parse(text).detail : `the status is ${response.status}`);
  }
}
