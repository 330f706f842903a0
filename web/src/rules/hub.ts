// What a hub loads before a module of rules. `npm run prelude` bundles it into `runtime/src/script/prelude.js`.

import { checkText, messageOf } from "../errors.js";
import { parse, stringify } from "../json.js";
import { type Host, read, transactOver } from "./bridge.js";
import { exportsOf, type Rule } from "./exports.js";
import type { Later, Review, Setting, Who } from "./index.js";

export * from "./index.js";

/** What the language throws at a mistake in a rule, and at a cap. */
const FAULTS = ["TypeError", "ReferenceError", "RangeError", "SyntaxError", "InternalError"];

/** The last time that a date can hold. */
const LATEST = 8.64e15;

function frozen<T>(value: T): T {
  if (typeof value === "object" && value !== null)
    Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

function show(value: unknown): string {
  try {
    return typeof value === "object" && !(value instanceof Error)
      ? stringify(value)
      : String(value);
  } catch {
    return String(value);
  }
}

/** As `Thrown` in `runtime/src/script/pool.rs`. */
function thrown(error: unknown): object {
  const { name, stack, until } = Object(error) as Partial<Error & Pick<Later, "until">>;
  // With no memory for an error, the engine throws null.
  const message = error === null ? "out of memory" : messageOf(error).toWellFormed();
  if (name === "Conflict") return { conflict: message };
  if (name === "Later")
    return { later: [message, Math.min(Math.max(Math.ceil(Number(until)) || 0, 0), LATEST)] };
  if (error === null || FAULTS.includes(name ?? ""))
    return { fault: [name ? `${name}: ${message}` : message, String(stack)] };
  return { reject: message };
}

/** What a template makes of a claim that is missing, or that is no text. */
const LACKING = /(^|[^a-z0-9])(undefined|null)($|[^a-z0-9])|\[object Object\]/i;

function textsOf(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" ? Object.values(value ?? {}).flatMap(textsOf) : [];
}

/** A pattern that is made from a claim that the token lacks would be shared by all such tokens. */
function granted(rights: unknown, claims: Who["claims"]): unknown {
  // A claim may have such a word among others, as "null-island" does.
  const innocent = textsOf(claims).filter(
    (text) => LACKING.test(text) && /[a-z0-9]/i.test(text.replace(LACKING, "")),
  );
  const isMeant = (pattern: unknown) => {
    const rest = innocent.reduce((rest, text) => rest.replaceAll(text, "x"), String(pattern));
    const isLacking = LACKING.test(rest);
    if (isLacking)
      console.warn(`the rooms "${pattern}" are not granted, since a claim is missing or no text`);
    return !isLacking;
  };
  if (typeof rights !== "object" || rights instanceof Promise || Array.isArray(rights)) {
    throw new TypeError("it must return an object with read, write, read_keys, write_keys or own");
  }
  const lists = Object.entries(rights ?? {}).map(([name, rooms]) => [
    name,
    [rooms ?? []].flat().filter(isMeant),
  ]);
  return Object.fromEntries(lists);
}

/** Gives a function that takes the module, and leaves the global `entry` for calling its rules. */
export function start(
  entry: string,
  host: Host,
  log: (isWarning: boolean, message: string) => void,
) {
  const logging =
    (isWarning: boolean) =>
    (...all: unknown[]) =>
      log(isWarning, all.map(show).join(" ").toWellFormed());
  const [info, warn] = [logging(false), logging(true)];
  Object.assign(globalThis, { console: { log: info, debug: info, info, warn, error: warn } });
  const asking =
    (method: string) =>
    <T>(key: string) =>
      read<T>(host(method, checkText("key", key)));
  const [before, after, keysBefore] = [asking("before"), asking("after"), asking("keysBefore")];
  const [kindBefore, kindAfter] = [asking("kindBefore"), asking("kindAfter")];

  function decide(
    rule: Rule,
    kind: string,
    input: string,
    who: Who,
    { room, now }: Setting,
  ): string {
    switch (kind) {
      case "validate": {
        const [keys, mutator] = JSON.parse(input);
        const save: Review = {
          room,
          now,
          who,
          keys,
          mutator: mutator ?? undefined,
          before,
          after,
          kindBefore,
          kindAfter,
          keysBefore,
        };
        const verdict = rule(save);
        if (verdict === undefined || verdict === null || verdict === true) return "";
        if (verdict === false) throw new Error("validate has refused it");
        throw new TypeError(`it has returned a ${typeof verdict}; throw an Error to refuse a save`);
      }
      case "mutator":
      case "action":
        return stringify(
          transactOver(host, (tx) => rule(tx, parse(input), who, { room, now })) ?? null,
        );
      case "rights":
        return stringify(granted(rule(who.claims) ?? {}, who.claims));
      default: {
        const passes = rule(who);
        if (passes instanceof Promise) throw new TypeError("it cannot be async");
        return String(Boolean(passes));
      }
    }
  }

  return (module: Record<string, unknown>): void => {
    const [rules, described] = exportsOf(module);
    let [who, lastClaims]: [Who | undefined, string] = [undefined, ""];
    const run = (
      kind: string,
      name: string,
      input: string,
      room: string,
      subject: string,
      claims: string,
      now: number,
    ) => {
      try {
        if (kind === "exports") return stringify(described);
        if (who?.subject !== subject || claims !== lastClaims) {
          [who, lastClaims] = [frozen({ subject, claims: parse<Who["claims"]>(claims) }), claims];
        }
        return decide(rules.get(`${kind} ${name}`) as Rule, kind, input, who, { room, now });
      } catch (error) {
        return `!${JSON.stringify(thrown(error))}`;
      }
    };
    Object.defineProperty(globalThis, entry, { value: run });
  };
}
