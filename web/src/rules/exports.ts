// Checking what a module of rules exports.

import type { ChartRule, Field, Unique } from "./index.js";

// biome-ignore lint/suspicious/noExplicitAny: each kind of rule has its own arguments.
export type Rule = (...args: any[]) => unknown;

/** Names that differ from a rule's by so little that one must have been meant. */
const NEAR_MISS =
  /^(validat(e|es|or|ors|ion)|mutat(or|ors|ions)|rights?|uniques?|charts?|default)$/i;
const NAMES = ["validate", "mutators", "rights", "unique", "charts"];

function check(holds: boolean, complaint: string): void {
  if (!holds) throw new Error(complaint);
}

function entriesOf<T>(place: string, object: unknown, known?: string[]): [string, T][] {
  const isPlain = Object.prototype.toString.call(object ?? {});
  check(
    isPlain === "[object Object]" || isPlain === "[object Module]",
    `${place} must be an object`,
  );
  const entries = Object.entries(object ?? {}) as [string, T][];
  for (const [name] of entries) {
    check(known?.includes(name) ?? true, `${place} has "${name}", and takes ${known?.join(", ")}`);
  }
  return entries;
}

function fieldOf(place: string, rule: Field, more: string[]): object {
  entriesOf(place, rule, ["keys", "field", "rooms", ...more]);
  const { keys, field = [], rooms = "*" } = rule ?? {};
  const path = typeof field === "string" ? field.split(".") : field;
  check(typeof keys === "string", `${place} needs keys, such as "users/*"`);
  check(typeof rooms === "string", `${place}.rooms must be one pattern`);
  check(
    Array.isArray(path) && path.every((name) => typeof name === "string" && name !== ""),
    `${place}.field must be a name, or a list of names`,
  );
  return { keys, rooms, path };
}

/** Its functions by kind and name, and all of it as `runtime/src/script/exports.rs` reads it. */
export function exportsOf(module: Record<string, unknown>): [Map<string, Rule>, object] {
  const names = Object.keys(module);
  const advice = `a module exports ${NAMES.join(", ")}, each by its name`;
  for (const name of names) {
    check(
      NAMES.includes(name) || !NEAR_MISS.test(name),
      `the export "${name}" would do nothing; ${advice}`,
    );
  }
  check(
    names.some((name) => NAMES.includes(name)),
    `it exports no rule; ${advice}`,
  );

  const rules = new Map<string, Rule>();
  const add = (kind: string, name: string, rule: unknown, owner?: unknown): boolean => {
    const place = name === "" ? kind : `the ${kind} ${name}`;
    const tag = Object.prototype.toString.call(rule);
    check(tag === "[object Function]", `${place} must be a function, and cannot be async`);
    rules.set(`${kind} ${name}`, (rule as Rule).bind(owner));
    return true;
  };
  const addEach = (place: string, all: unknown, kind: string, full: (name: string) => string) =>
    entriesOf(place, all).map(([name, rule]) => add(kind, full(name), rule, all) && name);

  const unique = (module.unique ?? []) as Unique[];
  check(Array.isArray(unique), "unique must be a list");
  const charts = entriesOf<ChartRule>("charts", module.charts).map(([name, rule]) => {
    const place = `charts.${name}`;
    const field = fieldOf(place, rule, ["chart", "guards", "actions", "deletable"]);
    const full = (own: string) => `${JSON.stringify(own)} of ${JSON.stringify(name)}`;
    check(rule.chart !== undefined, `${place} needs a chart`);
    const described = {
      field,
      chart: rule.chart,
      guards: addEach(`${place}.guards`, rule.guards, "guard", full),
      actions: addEach(`${place}.actions`, rule.actions, "action", full),
      deletable: rule.deletable !== undefined && add("check", full("deletable"), rule.deletable),
    };
    return [name, described];
  });
  const described = {
    validate: "validate" in module && add("validate", "", module.validate),
    rights: "rights" in module && add("rights", "", module.rights),
    mutators: addEach("mutators", module.mutators, "mutator", (name) => name),
    unique: unique.map((rule, index) => [
      fieldOf(`unique[${index}]`, rule, ["ignoreCase"]),
      Boolean(rule.ignoreCase),
    ]),
    charts: Object.fromEntries(charts),
  };
  return [rules, described];
}
