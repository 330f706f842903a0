// The command line.

import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { ENGINES, type Engine } from "./row.js";

const TRACES = fileURLToPath(new URL("../../../../shared/editing-traces", import.meta.url));

export interface Settings {
  /** A case runs if its name starts with one of these. */
  prefixes: string[];
  engines: Engine[];
  traces: string;
  /** In place of as many as the time allows. */
  rounds: number | undefined;
  /** How long a peer has to prepare, and for each round. */
  limitSeconds: number;
  isJson: boolean;
  /** A folder that is removed at the end. */
  scratch: string;
}

export function readSettings(scratch: string): Settings {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      engine: { type: "string", multiple: true },
      traces: { type: "string" },
      rounds: { type: "string" },
      limit: { type: "string" },
      json: { type: "boolean" },
    },
  });
  return {
    prefixes: positionals.length > 0 ? positionals : [""],
    engines: values.engine?.map(engineNamed) ?? [...ENGINES],
    traces: values.traces ?? process.env.SYNCLINE_TRACES ?? TRACES,
    rounds: countOf("--rounds", values.rounds),
    limitSeconds: countOf("--limit", values.limit) ?? 60,
    isJson: values.json ?? false,
    scratch,
  };
}

function engineNamed(name: string): Engine {
  const engine = ENGINES.find((engine) => engine === name);
  if (!engine) throw new Error(`unknown engine "${name}"; the engines are ${ENGINES.join(", ")}`);
  return engine;
}

function countOf(flag: string, value: string | undefined): number | undefined {
  if (value === undefined) return undefined;
  if (!/^[1-9]\d{0,5}$/.test(value)) throw new Error(`${flag} takes a number from 1 to 999999`);
  return Number(value);
}
