import { Engine, type Write } from "../engine.js";
import { messageOf, SynclineError } from "../errors.js";
import { stringify } from "../json.js";
import type { Stop } from "../listeners.js";
import type { Settings } from "../options.js";
import type { Report } from "../session.js";
import type { SharedStore } from "../store/store.js";
import { HostedRoom, type Notes, noteKey } from "./hosted-room.js";
import { type Failure, namesOf, type Tell, type ToGuest, type ToHost } from "./messages.js";
import { Presences } from "./presences.js";

interface Tab {
  post(message: ToGuest): void;
  requests: Map<number, Stop>;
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
  readonly #presences = new Presences((request) => this.#engine.ask(request));
  /** The notes of tabs that have gone. */
  readonly #forgotten = new Set<string>();
  #engine!: Engine;
  #notes!: Notes;
  #term = 0;
  #channel: BroadcastChannel | undefined;
  #isStopped = false;

  private constructor(settings: Settings, store: SharedStore, own: OwnGuest) {
    this.#settings = settings;
    this.#store = store;
    this.#own = own;
    this.#names = namesOf(settings.store);
  }

  static async start(settings: Settings, store: SharedStore, own: OwnGuest): Promise<Host> {
    const host = new Host(settings, store, own);
    host.#term = await store.claim();
    const [notes, locks] = await Promise.all([store.notes(), navigator.locks.query()]);
    host.#notes = { stored: notes, due: new Map() };
    const living = new Set(locks.held?.map(({ name }) => name));
    host.#forgetNotes((tab) => !living.has(host.#names.tab(tab)));
    host.#engine = await Engine.start(settings, store, {
      connect: (url) => new WebSocket(url),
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
      case "join":
        this.#join(id, message.room, message.visit, message.unanswered);
        break;
      case "works":
        this.#rooms.get(message.room)?.take(id, message.works);
        break;
      case "leave":
        this.#leave(id, message.room);
    }
  }

  #greet(id: string, hubs: string[]): void {
    const end = new AbortController();
    const channel = id === this.#own.id ? undefined : new BroadcastChannel(this.#names.tab(id));
    const post = (message: ToGuest) =>
      channel ? channel.postMessage(message) : queueMicrotask(() => this.#own.hear(message));
    end.signal.onabort = () => channel?.close();
    this.#tabs.set(id, { post, requests: new Map(), end });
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
    for (const room of this.#rooms.keys()) this.#leave(id, room);
    this.#tabs.delete(id);
    for (const cancel of tab?.requests.values() ?? []) cancel();
    tab?.end.abort();
    this.#forgetNotes((other) => other === id);
  }

  #forgetNotes(hasGone: (tab: string) => boolean): void {
    for (const key of [...this.#notes.stored.keys(), ...this.#notes.due.keys()]) {
      if (hasGone(key.slice(0, key.indexOf(" ")))) this.#forgotten.add(key);
    }
  }

  #request(tab: string, id: number, request: string): void {
    const [answered, cancel] =
      this.#presences.intercept(tab, request) ??
      this.#engine.request(request, (item) => this.#tell(tab, { type: "item", id, item }));
    const requests = this.#tabs.get(tab)?.requests.set(id, cancel);
    answered
      .then(
        (answer) => ({ answer }),
        (error) => ({ failure: failureOf(error) }),
      )
      .then((result) => {
        requests?.delete(id);
        this.#tell(tab, { type: "answer", id, ...result });
      });
  }

  async #join(tab: string, name: string, visit: number, unanswered: number[]): Promise<void> {
    try {
      await this.#engine.ask({ method: "open", room: name });
      if (!this.#tabs.has(tab)) return;
      const tell = (to: string, message: Tell) => this.#tell(to, message);
      const room =
        this.#rooms.get(name) ??
        new HostedRoom(name, this.#engine.core.room(name), this.#notes, tell);
      this.#rooms.set(name, room);
      room.join(tab, visit, unanswered);
    } catch (error) {
      this.#tell(tab, { type: "unjoined", room: name, visit, failure: failureOf(error) });
    }
  }

  #leave(tab: string, name: string): void {
    const room = this.#rooms.get(name);
    const visit = room?.visits.get(tab);
    if (!room || visit === undefined) return;
    room.leave(tab);
    this.#forgotten.add(noteKey(tab, visit));
    this.#presences.set(tab, name, undefined).catch(() => {});
    if (room.visits.size > 0) return;
    this.#rooms.delete(name);
    // The saves of a tab that has gone still go to the hub, so their room stays for as long as they do.
    const [, stop] = this.#engine.request(stringify({ method: "queue", room: name }), (queue) => {
      const isWanted = this.#rooms.has(name);
      if (!isWanted && queue !== "[]" && this.#settings.hubs.length > 0) return;
      stop();
      if (!isWanted) this.#engine.ask({ method: "release", room: name }).catch(() => {});
    });
  }

  async #commit(writes: Write[]): Promise<void> {
    const { stored, due } = this.#notes;
    const next = new Map(writes.map(({ room, nextTicket }) => [room, nextTicket]));
    const notes = [...due].filter(([, { room, after }]) => after <= (next.get(room) ?? 0));
    const forgotten = [...this.#forgotten];
    const changes = new Map<string, string | undefined>(
      notes.map(([key, { taken }]) => [key, taken]),
    );
    for (const key of forgotten) changes.set(key, undefined);
    for (const { room } of writes) this.#rooms.get(room)?.cut();
    await this.#store.commit(writes, changes).catch((error) => {
      if (failureOf(error).code === "in_use" && !this.#isStopped) this.#own.deposed();
      throw error;
    });
    for (const [key, note] of notes) {
      stored.set(key, note.taken);
      if (due.get(key) === note) due.delete(key);
    }
    for (const key of forgotten) {
      for (const all of [stored, due, this.#forgotten]) all.delete(key);
    }
  }

  #report(report: Report): void {
    this.#rooms.get(report.room)?.stored(report.stored);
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
    if (tab.status !== status + problem) tab.post({ type: "status", status, problem, term });
    tab.status = status + problem;
    if (message) tab.post({ ...message, term });
  }

  disconnect(cause: string): void {
    this.#engine.disconnect(cause);
  }

  /** Whatever it has not told its guests, they ask of the next host. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#channel?.close();
    for (const tab of this.#tabs.values()) tab.end.abort();
    await this.#engine.ask({ method: "close" });
  }
}

function withoutQuery(url: string): string {
  return url.replace(/\?.*/, "");
}
