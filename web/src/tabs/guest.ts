import { Core, type RoomCore } from "../../wasm/core.js";
import { onPanic } from "../boundary.js";
import { coreOptions, randomBits, statusFrom } from "../engine.js";
import { messageOf, SynclineError } from "../errors.js";
import { parse, stringify } from "../json.js";
import { abortable, deferred, type Stop, tell } from "../listeners.js";
import type { Settings } from "../options.js";
import type { StorageStatus, TokenNeed } from "../records.js";
import type {
  Amendment,
  ReplicaStatus,
  Report,
  Request,
  RoomListener,
  Session,
  SessionListener,
} from "../session.js";
import type { BlobStore, SharedStore } from "../store/store.js";
import { Line } from "./line.js";
import type { Ask, Credential, Failure, Tell } from "./messages.js";
import { Visit } from "./visit.js";

/** How long newer code waits for this tab's last saves, and for those of the other tabs. */
const HANDOVER_MILLISECONDS = 1000;

/** A request that has no answer yet. It is made again of each new host. */
interface Open {
  room: string | undefined;
  ask(id: number): Ask;
  item?(item: string): void;
  end?(answer: string | undefined, failure: Failure | undefined): void;
  restarted?(): void;
}

function opening(request: Request): Pick<Open, "room" | "ask"> {
  const json = stringify(request);
  return { room: request.room, ask: (id) => ({ type: "request", id, request: json }) };
}

function errorOf({ code, message }: Failure): SynclineError {
  return new SynclineError(code, message);
}

/** A session on a store that tabs share. This tab has its own cells, and the host has the replica. */
export class GuestSession implements Session {
  readonly isGuest = true;
  readonly hasHub: boolean;
  readonly blobs: BlobStore;
  readonly core: Core;
  readonly #store: SharedStore;
  readonly #listener: SessionListener;
  readonly #line: Line;
  readonly #visits = new Map<string, Visit>();
  readonly #requests = new Map<number, Open>();
  /** The presence in each room, which a host keeps only in memory. */
  readonly #presences = new Map<string | undefined, Request>();
  readonly #life = new AbortController();
  readonly #greeted = deferred<void>();
  #status: ReplicaStatus | undefined;
  #hostProblem: StorageStatus["problem"];
  #taking = 0;
  readonly #provider: Settings["provider"];
  #credential: Credential | undefined;
  #lastId = 0;

  private constructor(settings: Settings, store: SharedStore, listener: SessionListener) {
    this.hasHub = settings.hubs.length > 0;
    this.blobs = store.blobs;
    this.core = Core.guest(coreOptions(settings), randomBits());
    this.#store = store;
    this.#provider = settings.provider;
    this.#setToken(settings.token);
    this.#listener = listener;
    this.#line = new Line(settings, store, {
      hostChanged: () => this.#askAgain(),
      hear: (message) => this.#hear(message),
      failed: (error) => this.#fail(error),
    });
  }

  /** It closes the store if it fails. */
  static async open(settings: Settings, store: SharedStore, listener: SessionListener) {
    let session: GuestSession | undefined;
    try {
      session = new GuestSession(settings, store, listener);
      session.#watchSurroundings();
      await session.#line.open();
      await session.#greeted.promise;
      return session;
    } catch (error) {
      await (session ? session.close() : store.close());
      throw error;
    }
  }

  #watchSurroundings(): void {
    const { signal } = this.#life;
    const reconnect = () => this.call({ method: "reconnect" }).catch(() => {});
    const disconnect = () => this.#line.ownHost?.disconnect("the browser is offline");
    globalThis.addEventListener("online", reconnect, { signal });
    globalThis.addEventListener("offline", disconnect, { signal });
    globalThis.document?.addEventListener("resume", reconnect, { signal });
    const shown = () => document.hidden || reconnect();
    globalThis.document?.addEventListener("visibilitychange", shown, { signal });
    onPanic.add((error) => this.#fail(error), { signal });
    this.#store.onStatus = () => {
      this.#line.ownHost?.tellStatus();
      this.#listener.statusChanged();
    };
    this.#store.onEvicted = (error) => this.#fail(error);
    this.#store.onOutdated = () => {
      const error = new SynclineError("outdated", "newer code has upgraded the store; reload");
      this.#listener.ending(error);
      setTimeout(() => this.#fail(error), HANDOVER_MILLISECONDS);
    };
  }

  async call<T>(request: Request, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    const answer = this.#answer(opening(request), parse<T>, signal);
    if (request.method === "setPresence") this.#presences.set(request.room, request);
    if (request.method !== "reauthorize") return answer;
    return answer.then((done) => {
      this.#setToken(request.token as string | undefined);
      this.#sendCredential();
      return done;
    });
  }

  amend<T>(amendment: Amendment, made: (ticket: number) => T): Promise<T> {
    const ask = (id: number): Ask => ({ type: "amend", id, amendment });
    return this.#answer({ room: amendment.room, ask }, (ticket) => made(Number(ticket)));
  }

  subscribe<T>(request: Request, listener: (item: T) => void, restarted?: () => void): Stop {
    const item = (json: string) => tell(listener, parse<T>(json));
    return this.#start({ ...opening(request), item, restarted });
  }

  #setToken(token: string | undefined): void {
    const hasProvider = this.#provider !== undefined;
    if (token !== undefined || hasProvider)
      this.#credential = { token, hasProvider, givenAt: Date.now() };
  }

  #sendCredential(): void {
    if (this.#credential) this.#line.send({ type: "credential", credential: this.#credential });
  }

  async #provide(id: number, need: TokenNeed): Promise<void> {
    try {
      this.#line.send({ type: "provided", id, token: await this.#provider?.(need) });
    } catch (error) {
      this.#line.send({ type: "provided", id, failure: messageOf(error) });
    }
  }

  /** `read` runs before the next message is heard. */
  #answer<T>(open: Open, read: (answer: string) => T, signal?: AbortSignal): Promise<T> {
    const answered = deferred<T>();
    const end: Open["end"] = (answer, failure) =>
      failure ? answered.reject(errorOf(failure)) : answered.resolve(read(answer ?? "null"));
    const stop = this.#start({ ...open, end });
    return abortable(abortable(answered.promise, this.#life.signal), signal).finally(stop);
  }

  #start(open: Open): Stop {
    const id = ++this.#lastId;
    this.#requests.set(id, open);
    if (open.room === undefined || this.#visits.get(open.room)?.isJoined !== false) {
      this.#line.send(open.ask(id));
    }
    return () => {
      if (this.#requests.delete(id)) this.#line.send({ type: "cancel", id });
    };
  }

  #askAgain(): void {
    this.#sendCredential();
    for (const visit of this.#visits.values()) visit.join();
    this.#askAgainIn(undefined);
  }

  /** A room's requests wait until the host has opened it. */
  #askAgainIn(room: string | undefined): void {
    const presence = this.#presences.get(room);
    if (presence) this.#line.send(opening(presence).ask(++this.#lastId));
    for (const [id, open] of this.#requests) {
      if (open.room !== room) continue;
      open.restarted?.();
      this.#line.send(open.ask(id));
    }
  }

  #hear(message: Tell): void {
    const visit = "room" in message ? this.#visits.get(message.room) : undefined;
    const changed = () => this.#listener.changed();
    switch (message.type) {
      case "status":
        this.#status = statusFrom(message.status);
        this.#hostProblem = message.problem;
        this.#taking = message.taking;
        this.#greeted.resolve();
        break;
      case "need":
        this.#provide(message.id, message.need);
        return;
      case "rejoin":
        visit?.join();
        return;
      case "refusal":
        this.#fail(errorOf(message.failure));
        return;
      case "item":
        this.#requests.get(message.id)?.item?.(message.item);
        return;
      case "answer":
        this.#requests.get(message.id)?.end?.(message.answer, message.failure);
        this.#requests.delete(message.id);
        return;
      case "joined":
        if (visit?.number !== message.visit) return;
        this.#askAgainIn(message.room);
        visit.joined(this.core, message, changed);
        break;
      case "unjoined":
        if (visit?.number !== message.visit) return;
        this.#unjoined(message.room, visit, errorOf(message.failure));
        return;
      case "news":
        visit?.follow(message.news, message.taken, changed);
        break;
      case "report": {
        const report = parse<Report>(message.report);
        this.#visits.get(report.room)?.report(report);
        this.#listener.drafted(report.room, report.drafted);
        return;
      }
      case "pong":
        return;
    }
    this.#listener.statusChanged();
  }

  /** A room that was open cannot go on with a host that fails to read it. */
  #unjoined(room: string, visit: Visit, error: SynclineError): void {
    visit.opened.reject(error);
    visit.opened.promise.then(
      () => this.#fail(error),
      () => {
        if (this.#visits.get(room) !== visit) return;
        this.#visits.delete(room);
        this.#line.send({ type: "leave", room });
      },
    );
  }

  open(room: string, listener: RoomListener): Promise<RoomCore> {
    const visit = new Visit(room, ++this.#lastId, listener, (ask) => this.#line.send(ask));
    this.#visits.set(room, visit);
    visit.join();
    return visit.opened.promise;
  }

  edited(room: string): void {
    const visit = this.#visits.get(room);
    // The saves that the app makes in one go are one batch.
    if (visit?.untaken !== 1) return;
    queueMicrotask(() => {
      visit.sendWork();
      this.#listener.statusChanged();
    });
  }

  async release(room: string): Promise<void> {
    this.#visits.delete(room);
    this.#presences.delete(room);
    this.#line.send({ type: "leave", room });
    await this.core.request(++this.#lastId, stringify({ method: "release", room }), () => {});
  }

  status(): ReplicaStatus {
    const status = this.#status as ReplicaStatus;
    const untaken = [...this.#visits.values()].reduce((sum, visit) => sum + visit.untaken, 0);
    return untaken > 0
      ? {
          ...status,
          state: "pending",
          pending: status.pending + Math.max(0, untaken - this.#taking),
        }
      : status;
  }

  storage(): StorageStatus {
    const own = this.#store.status();
    return own.problem || !this.#hostProblem ? own : { ...own, problem: this.#hostProblem };
  }

  async close(): Promise<void> {
    this.#life.abort(new SynclineError("closed", "the client is closed"));
    await this.#line.close();
    await this.#store.close();
    await this.core.request(++this.#lastId, stringify({ method: "close" }), () => {});
  }

  #fail(error: SynclineError): void {
    if (this.#life.signal.aborted) return;
    this.#life.abort(error);
    this.#greeted.reject(error);
    if (this.#status) this.#listener.failed(error);
    this.#line.close().finally(() => this.#store.close());
  }
}
