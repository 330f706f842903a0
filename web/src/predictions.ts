// Showing what a call will do, by running the hub's own mutator here.

import type { Core } from "../wasm/core.js";
import { invalid } from "./errors.js";
import { parse } from "./json.js";
import { transactOver } from "./rules/bridge.js";
import type { Mutators, Setting, Who } from "./rules/index.js";
import type { Session } from "./session.js";
import type { Transaction } from "./transaction.js";

export function checkMutators(mutators: Mutators = {}): Mutators {
  if (Object(mutators) !== mutators) throw invalid("mutators must be an object of functions");
  for (const [name, mutator] of Object.entries(mutators)) {
    if (typeof mutator !== "function") throw invalid(`the mutator "${name}" must be a function`);
  }
  return mutators;
}

function settingIn(room: string): Setting {
  return { room, now: Date.now(), isPrediction: true };
}

/** Makes the first prediction of each call. */
export class Predictor {
  readonly #mutators: Mutators;
  #who: Who = { subject: "", claims: {} };

  constructor(mutators: Mutators) {
    this.#mutators = mutators;
  }

  /** Asks the replica whom the hub will take calls to be from. */
  async identify(session: Session): Promise<void> {
    if (Object.keys(this.#mutators).length === 0) return;
    this.#who = await session.call<Who>({ method: "who" }).catch(() => this.#who);
  }

  /** The edits of a call whose arguments are in JSON, if its mutator is known here. */
  of(room: string, name: string, args: string): ((tx: Transaction) => unknown) | undefined {
    if (!Object.hasOwn(this.#mutators, name)) return undefined;
    return (tx) => this.#mutators[name]?.(tx, parse(args), this.#who, settingIn(room));
  }
}

/** Runs the queued calls again that have read a cell which has changed since. */
export function predictAgain(core: Core, mutators: Mutators): void {
  const names = Object.keys(mutators);
  if (names.length === 0) return;
  for (let forecast = core.forecast(names); forecast; forecast = core.forecast(names)) {
    const host = forecast.call.bind(forecast);
    for (let call = forecast.next(); call; call = forecast.next()) {
      const [name, args, who, room] = parse<[string, unknown, Who, Setting["room"]]>(call);
      try {
        transactOver(host, (tx) => mutators[name]?.(tx, args, who, settingIn(room)));
        forecast.end(true);
      } catch {
        // Only the hub's run of it decides.
        forecast.end(false);
      }
    }
    forecast.finish();
  }
}
