// The cases, for a library that leaves storage and transport to the app.

import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Done, Prepare, Ways } from "../job.js";
import type { Trace } from "../trace.js";

/** About as many saves as one of a hub's frames brings. */
const GROUP = 1000;

export interface Peer<Doc> {
  /** Makes a transaction of each of the trace's, and emits its update. */
  type(trace: Trace, emit: (update: Uint8Array) => void): Doc;
  /** The ways to take updates into a new document. */
  readers: ((updates: Uint8Array[]) => Doc)[];
  /** Makes one update of each group of consecutive ones. */
  join?(groups: Uint8Array[][]): Uint8Array[];
  /** The encodings of a whole document. */
  formats: { save(doc: Doc): Uint8Array; load(bytes: Uint8Array): Doc }[];
  text(doc: Doc): string;
  free(doc: Doc): void;
}

export function waysOf<Doc>(peer: Peer<Doc>): Ways {
  const done = (doc: Doc): Done => ({ text: peer.text(doc), close: () => peer.free(doc) });
  const type = (trace: Trace) => {
    const updates: Uint8Array[] = [];
    return { updates, doc: peer.type(trace, (update) => updates.push(update)) };
  };
  const readers = (send: (updates: Uint8Array[]) => Uint8Array[]) =>
    peer.readers.map(
      (read): Prepare =>
        (trace) => {
          const { updates, doc } = type(trace);
          peer.free(doc);
          const sent = send(updates);
          return () => done(read(sent));
        },
    );
  const { join } = peer;
  return {
    typing: [(trace) => () => done(type(trace).doc)],
    remote: readers((updates) => updates),
    joined: join ? readers((updates) => join(groupsOf(updates))) : [],
    load: peer.formats.map(({ save, load }) => (trace, folder) => {
      const [{ doc }, file] = [type(trace), resolve(folder, "document")];
      writeFileSync(file, save(doc));
      peer.free(doc);
      return () => done(load(readFileSync(file)));
    }),
  };
}

function groupsOf(updates: Uint8Array[]): Uint8Array[][] {
  const length = Math.ceil(updates.length / GROUP);
  return Array.from({ length }, (_, at) => updates.slice(at * GROUP, (at + 1) * GROUP));
}
