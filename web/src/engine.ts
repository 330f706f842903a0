// The engine that has the store and the link, and the driver that carries out its effects.

import { Core } from "../wasm/core.js";
import { parse, stringify } from "./json.js";
import type { Stop } from "./listeners.js";
import type { Settings } from "./options.js";
import { predictAgain } from "./predictions.js";
import type { TokenNeed } from "./records.js";
import type { ReplicaStatus, Report, Request } from "./session.js";
import { Socket } from "./socket.js";
import type { RoomWrite, Store } from "./store/store.js";

/** The longest wait that `setTimeout` takes. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** `nextTicket` follows the last save that the room has on disk after it. */
export type Write = RoomWrite & { nextTicket: number };

/** What an engine needs of its owner. */
export interface Surroundings {
  connect(url: string): WebSocket;
  token(need: TokenNeed): Promise<string | undefined>;
  commit(writes: Write[]): Promise<void>;
  /** A commit is on disk. */
  report(report: Report): void;
  /** A frame may have changed cells. */
  changed(): void;
}

export function coreOptions({ hubs, token, provider, limits, timing }: Settings): string {
  return stringify({ hubs: hubs.length, token, canRenew: provider !== undefined, limits, timing });
}

/** The writer ids of one opening come from this. */
export function randomBits(): bigint {
  return crypto.getRandomValues(new BigUint64Array(1))[0] as bigint;
}

export class Engine {
  readonly core: Core;
  readonly #sockets = new Set<Socket>();
  #lastRequest = 0;

  static async start(settings: Settings, store: Store, around: Surroundings): Promise<Engine> {
    return new Engine(settings, store, around, new Map(await store.heads()));
  }

  private constructor(
    settings: Settings,
    store: Store,
    around: Surroundings,
    heads: Map<string, Uint8Array>,
  ) {
    let timer: ReturnType<typeof setTimeout> | undefined;
    // Each of these is declared in `web/core/src/js.rs`, and none may throw.
    const driver = {
      blobs: store.blobs,
      load: async (room: string) => {
        const head = heads.get(room);
        return head ? [head, ...(await store.load(room))] : [];
      },
      commit: async (all: [string, Uint8Array, Uint8Array, number][]) => {
        await around.commit(
          all.map(([room, head, record, nextTicket]) => ({ room, head, record, nextTicket })),
        );
        for (const [room, head] of all) heads.set(room, head);
      },
      report: (reports: string) => {
        predictAgain(this.core, settings.mutators);
        for (const report of parse<Report[]>(reports)) around.report(report);
      },
      changed: () => {
        predictAgain(this.core, settings.mutators);
        around.changed();
      },
      dial: (hub: number) => {
        const socket = new Socket(() => around.connect(settings.hubs[hub] as string));
        for (const old of this.#sockets) if (old.isClosed) this.#sockets.delete(old);
        this.#sockets.add(socket);
        return socket;
      },
      token: (need: TokenNeed) => around.token(need),
      wakeIn: (milliseconds: number | undefined) => {
        clearTimeout(timer);
        if (milliseconds === undefined) return;
        timer = setTimeout(
          () => this.core.wake(),
          Math.min(Math.ceil(milliseconds), LONGEST_TIMER),
        );
      },
    };
    const options = coreOptions(settings);
    this.core = Core.host(driver, options, randomBits(), [...heads.keys()], [...heads.values()]);
  }

  /** Starts a request that is in JSON. Its answer and a stream's items are too. */
  request(request: string, listener: (item: string) => void = () => {}): [Promise<string>, Stop] {
    const id = ++this.#lastRequest;
    return [this.core.request(id, request, listener), () => this.core.cancel(id)];
  }

  async ask(request: Request): Promise<void> {
    await this.request(stringify(request))[0];
  }

  /** Tells of each change to the status, until the engine closes. */
  onStatus(listener: () => void): void {
    this.request(stringify({ method: "statuses" }), listener);
  }

  /** Gives up the link and any attempt at one, as it would after a silence. */
  disconnect(cause: string): void {
    for (const socket of this.#sockets) socket.close(cause);
  }
}

/** Reads `Core.status`. */
export function statusFrom(json: string): ReplicaStatus {
  const { status, local_failure } = JSON.parse(json, (_, value) => value ?? undefined);
  const { state, pending, drafts, archives, connected, unreachable, unauthorized } = status;
  return {
    ...{ state, pending, drafts, archives, connected, unreachable },
    unauthorized: unauthorized && {
      fault: unauthorized.fault,
      detail: unauthorized.detail,
      isPaused: unauthorized.is_paused,
    },
    deferred: status.deferred,
    needsAttention: status.needs_attention,
    storageFailure: status.storage_failure,
    localFailure: local_failure,
  };
}
