// JSON whose numbers stay exact.

import { invalid, messageOf, SynclineError } from "./errors.js";

/** A JSON value. An integer beyond 2^53 is a `bigint`. */
export type Json =
  null | boolean | number | bigint | ExactNumber | string | Json[] | { [name: string]: Json };

/** A number that is no integer, and that a `number` would round. It is written back as it came. */
export class ExactNumber {
  readonly digits: string;

  constructor(digits: string) {
    if (!/^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/.test(digits)) {
      throw invalid(`${JSON.stringify(digits)} is not a JSON number`);
    }
    this.digits = digits;
  }

  /** The nearest `number`. */
  round(): number {
    return Number(this.digits);
  }

  toString(): string {
    return this.digits;
  }

  valueOf(): never {
    throw invalid(`${this.digits} does not fit a number; call round() if the nearest will do`);
  }
}

/** A `number` holds any 15 digits, with an exponent of two. */
const MAY_ROUND = /[\d.]{16}|\d[eE][+-]?\d{3}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Starts a string that stands for a number. No data holds it, since it is random. */
const STAND_IN = `${Math.random()}${Math.random()}`.replaceAll(".", "#");
const STAND_INS = new RegExp(`"${STAND_IN}([^"]*)"`, "g");

export function parse<T = Json>(json: string): T {
  if (!MAY_ROUND.test(json)) return JSON.parse(json);
  const marked = json.replace(STRING_OR_NUMBER, (token) =>
    token.startsWith('"') || isExact(token) ? token : `"${STAND_IN}${token}"`,
  );
  return marked.length === json.length ? JSON.parse(json) : JSON.parse(marked, revive);
}

function isInteger(token: string): boolean {
  return /^-?\d+$/.test(token);
}

function isExact(token: string): boolean {
  const number = Number(token);
  if (isInteger(token)) return Number.isSafeInteger(number);
  return Number.isFinite(number) && significand(token) === significand(number.toExponential());
}

function significand(token: string): string {
  const digits = token.replace(/[eE].*|[-.]/g, "");
  return /[1-9](.*[1-9])?/.exec(digits)?.[0] ?? "";
}

function revive(_: string, value: unknown): unknown {
  if (typeof value !== "string" || !value.startsWith(STAND_IN)) return value;
  const token = value.slice(STAND_IN.length);
  return isInteger(token) ? BigInt(token) : new ExactNumber(token);
}

/** Throws for whatever `JSON.stringify` would change or drop, but for an undefined member. */
export function stringify(value: unknown): string {
  try {
    const json = JSON.stringify([value], replace).slice(1, -1);
    return json.includes(STAND_IN) ? json.replace(STAND_INS, "$1") : json;
  } catch (error) {
    throw error instanceof SynclineError ? error : invalid(`bad value: ${messageOf(error)}`);
  }
}

function replace(this: unknown, _: string, value: unknown): unknown {
  switch (typeof value) {
    case "string":
    case "boolean":
      return value;
    case "bigint":
      return STAND_IN + value;
    case "number":
      if (!Number.isFinite(value)) break;
      // Without an exponent, its rounded digits would read back as an exact integer.
      return Math.abs(value) > Number.MAX_SAFE_INTEGER ? STAND_IN + value.toExponential() : value;
    case "undefined":
      if (Array.isArray(this)) break;
      return value;
    case "object":
      if (value instanceof ExactNumber) return STAND_IN + value.digits;
      if (value === null || Array.isArray(value) || tagOf(value) === "Object") return value;
  }
  const advice = ["Blob", "File"].includes(tagOf(value)) ? "; give it to room.blobs.add" : "";
  throw invalid(
    `bad value: JSON has no ${typeof value === "number" ? value : tagOf(value)}${advice}`,
  );
}

function tagOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}
