import { Engine, statusFrom, type Write } from "../engine.js";
import { messageOf, SynclineError } from "../errors.js";
import { stringify } from "../json.js";
import type { Stop } from "../listeners.js";
import type { Settings } from "../options.js";
import type { Report } from "../session.js";
import type { SharedStore } from "../store/store.js";
import { Credentials } from "./credentials.js";
import { HostedRoom } from "./hosted-room.js";
import {
  type Ask,
  type Failure,
  namesOf,
  type Tell,
  type ToGuest,
  type ToHost,
} from "./messages.js";
import { Notes } from "./notes.js";
import { Presences } from "./presences.js";

interface Tab {
  post(message: ToGuest): void;
  requests: Map<number, Stop>;
  /** The rooms that it has asked for and not left, each with its visit. */
  visits: Map<string, number>;
  /** The status that it was last told. */
  status?: string;
  end: AbortController;
}

/** The guest in the host's own tab, which needs no channel. */
export interface OwnGuest {
  id: string;
  hear(message: ToGuest): void;
  /** Another tab has claimed the store. */
  deposed(): void;
}

export function failureOf(error: unknown): Failure {
  return {
    code: error instanceof SynclineError ? error.code : "internal",
    message: messageOf(error),
  };
}

/** The one tab's engine that writes the store and has the link. Every tab is its guest, its own too. */
export class Host {
  readonly #settings: Settings;
  readonly #store: SharedStore;
  readonly #own: OwnGuest;
  readonly #names: ReturnType<typeof namesOf>;
  readonly #tabs = new Map<string, Tab>();
  readonly #rooms = new Map<string, HostedRoom>();
  readonly #credentials: Credentials;
  readonly #presences = new Presences((request) => this.#engine.ask(request));
  #engine!: Engine;
  #notes!: Notes;
  #term = 0;
  #channel: BroadcastChannel | undefined;
  #isStopped = false;
  /** Without space to claim the store, it only shows what is there. */
  #hasClaim = true;
  /** Why the last commit has failed. */
  #failure: Failure | undefined;

  private constructor(settings: Settings, store: SharedStore, own: OwnGuest) {
    this.#settings = settings;
    this.#store = store;
    this.#own = own;
    this.#names = namesOf(settings.store);
    this.#credentials = new Credentials(
      settings.token ?? (settings.provider && own.id),
      (request) => this.#engine.ask(request),
      (tab, message) => this.#tell(tab, message),
    );
  }

  static async start(settings: Settings, store: SharedStore, own: OwnGuest): Promise<Host> {
    const host = new Host(settings, store, own);
    host.#term = await store.claim().catch(async (error) => {
      if (store.status().problem !== "full") throw error;
      host.#hasClaim = false;
      // Between two terms, and later than any other such host's.
      return (await store.term()) + Date.now() / 1e13;
    });
    const [notes, locks] = await Promise.all([store.notes(), navigator.locks.query()]);
    host.#notes = new Notes(notes);
    const living = new Set(locks.held?.map(({ name }) => name));
    host.#notes.forgetTabs((tab) => !living.has(host.#names.tab(tab)));
    host.#engine = await Engine.start(settings, store, {
      connect: (url) => new WebSocket(url),
      token: (need) => host.#credentials.provide(need),
      commit: (writes) => host.#commit(writes),
      report: (report) => host.#report(report),
      changed: () => {},
    });
    host.#engine.onStatus(() => host.tellStatus());
    // A room that cannot be read says so when a tab opens it.
    host.#engine.ask({ method: "resume" }).catch(() => {});
    host.#channel = new BroadcastChannel(host.#names.host);
    host.#channel.onmessage = ({ data }) => host.hear(data);
    return host;
  }

  get term(): number {
    return this.#term;
  }

  announce(): void {
    const all = new BroadcastChannel(this.#names.all);
    all.postMessage({ type: "hosting", term: this.#term } satisfies ToGuest);
    all.close();
  }

  hear(message: ToHost): void {
    const { tab: id } = message;
    if (this.#isStopped) return;
    if (message.term !== this.#term) {
      if (message.type === "ping" && message.term < this.#term) this.announce();
    } else if (message.type === "hello") {
      this.#greet(id, message.hubs);
    } else if (this.#tabs.has(id)) {
      this.#serve(id, message);
    }
  }

  #serve(id: string, message: ToHost): void {
    switch (message.type) {
      case "ping":
        // A browser holds back the timers of a hidden tab, but not its messages.
        this.#engine.core.wake();
        this.#tell(id, { type: "pong" });
        break;
      case "request":
        this.#request(id, message.id, message.request);
        break;
      case "cancel":
        this.#tabs.get(id)?.requests.get(message.id)?.();
        break;
      case "credential":
        this.#credentials.set(id, message.credential);
        break;
      case "provided":
        this.#credentials.provided(message);
        break;
      case "join":
        this.#join(id, message);
        break;
      case "works":
        this.#inRoom(message.room, (room) => room.take(id, message.works));
        break;
      case "amend":
        try {
          this.#inRoom(message.amendment.room, (room) =>
            room.amend(id, message.id, message.amendment),
          );
        } catch (error) {
          this.#tell(id, { type: "answer", id: message.id, failure: failureOf(error) });
        }
        break;
      case "leave":
        this.#leave(id, message.room);
    }
  }

  /** An adoption may have released the room in the engine. Its guests then join it anew. */
  #inRoom(name: string, work: (room: HostedRoom) => void): void {
    const room = this.#rooms.get(name);
    try {
      if (room) work(room);
    } catch (error) {
      if (failureOf(error).code !== "closed") throw error;
      this.#rooms.delete(name);
      for (const tab of room?.visits.keys() ?? []) this.#tell(tab, { type: "rejoin", room: name });
    }
  }

  #greet(id: string, hubs: string[]): void {
    const end = new AbortController();
    const channel = id === this.#own.id ? undefined : new BroadcastChannel(this.#names.tab(id));
    const post = (message: ToGuest) =>
      channel ? channel.postMessage(message) : queueMicrotask(() => this.#own.hear(message));
    end.signal.onabort = () => channel?.close();
    this.#tabs.set(id, { post, requests: new Map(), visits: new Map(), end });
    // The lock is free once the tab has gone, however it went.
    const gone = () => this.#dismiss(id);
    navigator.locks.request(this.#names.tab(id), { signal: end.signal }, gone).catch(() => {});
    if (String(hubs.map(withoutQuery)) === String(this.#settings.hubs.map(withoutQuery))) {
      this.tellStatus();
    } else {
      const message = "another tab has this store open with another hub; close that tab first";
      this.#tell(id, { type: "refusal", failure: { code: "in_use", message } });
    }
  }

  #dismiss(id: string): void {
    const tab = this.#tabs.get(id);
    for (const room of tab?.visits.keys() ?? []) this.#leave(id, room);
    this.#tabs.delete(id);
    for (const cancel of tab?.requests.values() ?? []) cancel();
    tab?.end.abort();
    this.#notes.forgetTabs((other) => other === id);
    this.#credentials.remove(id);
    if (statusFrom(this.#engine.core.status()).unauthorized) this.#credentials.takeLatest();
  }

  #request(tab: string, id: number, request: string): void {
    const pass = (item: string) => {
      this.#tell(tab, { type: "item", id, item });
      const step = JSON.parse(item);
      if (step?.type === "released") this.#inRoom(step.name, (room) => room.cut());
    };
    this.#tabs.get(tab)?.requests.get(id)?.();
    const [answered, cancel] =
      this.#presences.intercept(tab, request) ?? this.#engine.request(request, pass);
    const requests = this.#tabs.get(tab)?.requests.set(id, cancel);
    answered
      .then(
        (answer) => ({ answer }),
        (error) => ({ failure: failureOf(error) }),
      )
      .then((result) => {
        // It may have been made again since.
        if (requests?.get(id) !== cancel) return;
        requests.delete(id);
        this.#tell(tab, { type: "answer", id, ...result });
      });
  }

  async #join(tab: string, join: Ask & { type: "join" }): Promise<void> {
    const { room: name, visit } = join;
    this.#tabs.get(tab)?.visits.set(name, visit);
    try {
      await this.#engine.ask({ method: "open", room: name });
      this.#inRoom(name, (room) => room.cut());
      const tell = (to: string, message: Tell) => this.#tell(to, message);
      const room =
        this.#rooms.get(name) ??
        new HostedRoom(name, this.#engine.core.room(name), this.#notes, tell);
      this.#rooms.set(name, room);
      if (this.#tabs.get(tab)?.visits.get(name) !== visit) return this.#dropIfUnvisited(name);
      room.join(tab, join);
      if (this.#failure) room.refuse(this.#failure);
    } catch (error) {
      this.#tell(tab, { type: "unjoined", room: name, visit, failure: failureOf(error) });
    }
  }

  #leave(tab: string, name: string): void {
    const visits = this.#tabs.get(tab)?.visits;
    const visit = visits?.get(name);
    if (visit === undefined) return;
    visits?.delete(name);
    this.#rooms.get(name)?.leave(tab);
    this.#notes.forget(tab, visit);
    this.#presences.set(tab, name, undefined).catch(() => {});
    this.#dropIfUnvisited(name);
  }

  #dropIfUnvisited(name: string): void {
    const isVisited = () => [...this.#tabs.values()].some(({ visits }) => visits.has(name));
    if (isVisited() || !this.#rooms.has(name)) return;
    this.#rooms.delete(name);
    // The saves of a tab that has gone still go to the hub, so their room stays for as long as they do.
    const [, stop] = this.#engine.request(stringify({ method: "queue", room: name }), (queue) => {
      const isWanted = isVisited();
      if (!isWanted && queue !== "[]" && this.#settings.hubs.length > 0) return;
      stop();
      if (!isWanted) this.#engine.ask({ method: "release", room: name }).catch(() => {});
    });
  }

  async #commit(writes: Write[]): Promise<void> {
    for (const { room } of writes) this.#inRoom(room, (room) => room.cut());
    try {
      if (!this.#hasClaim) await this.#claimLate();
      await this.#notes.commit(writes, (changes) => this.#store.commit(writes, changes));
      this.#failure = undefined;
    } catch (error) {
      const failure = failureOf(error);
      if (failure.code === "in_use") {
        if (!this.#isStopped) this.#own.deposed();
      } else {
        this.#failure = failure;
        for (const room of this.#rooms.values()) room.refuse(failure);
      }
      throw error;
    }
  }

  /** Once there is space, it makes way for a host that has read the store under a claim. */
  async #claimLate(): Promise<never> {
    if (!this.#isStopped) await this.#store.claim();
    throw new SynclineError("in_use", "the store is about to be written again");
  }

  #report(report: Report): void {
    this.#inRoom(report.room, (room) => room.stored(report.stored));
    const json = stringify(report);
    for (const id of this.#tabs.keys()) {
      const hasRoom = this.#rooms.get(report.room)?.visits.has(id);
      if (hasRoom || report.drafted.length > 0) this.#tell(id, { type: "report", report: json });
    }
  }

  tellStatus(): void {
    for (const id of this.#tabs.keys()) this.#tell(id);
  }

  /** The status goes first, so that it is never behind what a tab has been told. */
  #tell(id: string, message?: Tell): void {
    const tab = this.#tabs.get(id);
    if (!tab || this.#isStopped) return;
    const [status, { problem }, term] = [
      this.#engine.core.status(),
      this.#store.status(),
      this.#term,
    ];
    const taking = [...tab.visits.keys()].reduce(
      (sum, room) => sum + (this.#rooms.get(room)?.taking.get(id) ?? 0),
      0,
    );
    const told = `${status} ${problem} ${taking}`;
    if (tab.status !== told) tab.post({ type: "status", status, problem, taking, term });
    tab.status = told;
    if (message) tab.post({ ...message, term });
  }

  disconnect(cause: string): void {
    this.#engine.disconnect(cause);
  }

  /** Whatever it has not told its guests, they ask of the next host. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#channel?.close();
    for (const { end, requests } of this.#tabs.values()) {
      end.abort();
      for (const cancel of requests.values()) cancel();
    }
    await this.#engine.ask({ method: "close" });
  }
}

function withoutQuery(url: string): string {
  return url.replace(/\?.*/, "");
}
