import type { RoomCore } from "../wasm/core.js";
import { onPanic } from "./boundary.js";
import { Engine, statusFrom } from "./engine.js";
import { parse, stringify } from "./json.js";
import { abortable, type Stop, tell } from "./listeners.js";
import type { Settings } from "./options.js";
import type {
  Amendment,
  ReplicaStatus,
  Report,
  Request,
  RoomListener,
  Session,
  SessionListener,
} from "./session.js";
import type { BlobStore, Store } from "./store/store.js";

/** A session on a store that this client has to itself. Its edits go straight into the replica. */
export class DirectSession implements Session {
  readonly isGuest = false;
  readonly hasHub: boolean;
  readonly blobs: BlobStore;
  readonly #store: Store;
  readonly #listener: SessionListener;
  readonly #rooms = new Map<string, RoomListener>();
  #engine!: Engine;
  #stopWatchingPanics: Stop | undefined;

  private constructor(settings: Settings, store: Store, listener: SessionListener) {
    this.hasHub = settings.hubs.length > 0;
    this.blobs = store.blobs;
    this.#store = store;
    this.#listener = listener;
  }

  /** It closes the store if it fails. */
  static async open(
    settings: Settings,
    store: Store,
    listener: SessionListener,
    connect: (url: string) => WebSocket,
  ): Promise<DirectSession> {
    const session = new DirectSession(settings, store, listener);
    try {
      session.#engine = await Engine.start(settings, store, {
        connect,
        token: async (need) => settings.provider?.(need),
        commit: (writes) => store.commit(writes),
        report: (report) => session.#report(report),
        changed: () => listener.changed(),
      });
      await session.#engine.ask({ method: "resume" });
    } catch (error) {
      await (session.#engine ? session.close() : store.close()).catch(() => {});
      throw error;
    }
    store.onStatus = () => listener.statusChanged();
    session.#engine.onStatus(() => listener.statusChanged());
    session.#stopWatchingPanics = onPanic.add((error) => {
      session.#engine.disconnect(error.message);
      listener.failed(error);
      return store.close();
    });
    return session;
  }

  get core() {
    return this.#engine.core;
  }

  async call<T>(request: Request, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    const [answer, cancel] = this.#engine.request(stringify(request));
    return parse<T>(await abortable(answer, signal).finally(cancel));
  }

  subscribe<T>(request: Request, listener: (item: T) => void): Stop {
    const take = (item: string) => tell(listener, parse<T>(item));
    const [ended, cancel] = this.#engine.request(stringify(request), take);
    // Only a room that has been released meanwhile refuses a stream.
    ended.catch(() => {});
    return cancel;
  }

  async amend<T>({ method, room, id }: Amendment, made: (ticket: number) => T): Promise<T> {
    return made(this.core.room(room).amend(method, stringify(id)));
  }

  async open(room: string, listener: RoomListener): Promise<RoomCore> {
    await this.#engine.ask({ method: "open", room });
    const core = this.core.room(room);
    this.#rooms.set(room, listener);
    listener.report(parse(core.report(new Float64Array())));
    return core;
  }

  edited(): void {}

  async release(room: string): Promise<void> {
    await this.#engine.ask({ method: "release", room }).finally(() => this.#rooms.delete(room));
  }

  status(): ReplicaStatus {
    return statusFrom(this.core.status());
  }

  storage() {
    return this.#store.status();
  }

  async close(): Promise<void> {
    this.#stopWatchingPanics?.();
    await this.#engine.ask({ method: "close" }).finally(() => this.#store.close());
  }

  #report(report: Report): void {
    // A retry changes cells with no frame.
    this.#listener.changed();
    this.#rooms.get(report.room)?.report(report);
    this.#listener.drafted(report.room, report.drafted);
  }
}
