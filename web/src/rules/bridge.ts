// Running a mutator on cells that answer in text, as `replica/src/cell/binding.rs` does.

import type { Cells } from "../editors.js";
import { type ErrorCode, SynclineError } from "../errors.js";
import { parse } from "../json.js";
import { type Transaction, transact } from "../transaction.js";

export type Host = (method: string, argument: string) => string;

export function read<T>(answer: string): T {
  switch (answer[0]) {
    case undefined:
      return undefined as T;
    case "b":
      return Uint8Array.from(JSON.parse(answer.slice(1))) as T;
    case "!": {
      const space = answer.indexOf(" ");
      throw new SynclineError(answer.slice(1, space) as ErrorCode, answer.slice(space + 1));
    }
    default:
      return parse(answer);
  }
}

export function transactOver<T>(host: Host, edit: (tx: Transaction) => T): T {
  const one =
    <R>(method: string) =>
    (argument: string) =>
      read<R>(host(method, argument));
  const several =
    <R>(method: string) =>
    (...all: unknown[]) =>
      read<R>(host(method, JSON.stringify(all)));
  const length = several<number | undefined>("length");
  const cells: Cells = {
    get: one("get"),
    keys: one("keys"),
    revision: one("revision"),
    apply: one("apply"),
    clear: one("clear"),
    splice: several("splice"),
    replace: several("replace"),
    scalars: several("scalars"),
    length: (key, path) => length(key, path) ?? 0,
    node: several("node"),
    nodeId: several("nodeId"),
  };
  return transact(cells, edit);
}
