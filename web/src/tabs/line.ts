import { SynclineError } from "../errors.js";
import type { Settings } from "../options.js";
import type { SharedStore } from "../store/store.js";
import { Election, hold } from "./election.js";
import { failureOf, Host } from "./host.js";
import { type Ask, namesOf, type Tell, type ToGuest, type ToHost } from "./messages.js";

/** A host that has left this many pings unanswered, one a second, is replaced. */
const MOST_MISSED_PINGS = 3;
const PING_MILLISECONDS = 1000;

export interface LineListener {
  /** There is another host, which knows nothing of this tab. */
  hostChanged(): void;
  hear(message: Tell): void;
  failed(error: SynclineError): void;
}

/** A tab's line to whichever tab is the host. It makes this tab the host when its turn comes. */
export class Line {
  readonly #id = crypto.randomUUID();
  readonly #settings: Settings;
  readonly #store: SharedStore;
  readonly #listener: LineListener;
  readonly #life = new AbortController();
  readonly #election: Election;
  readonly #names: ReturnType<typeof namesOf>;
  #toHost: BroadcastChannel | undefined;
  #host: Host | undefined;
  #term = 0;
  #missedPings = 0;
  /** Doubles each time that this tab is replaced, so that tabs that are slow to start do not take turns. */
  #patience = MOST_MISSED_PINGS;

  constructor(settings: Settings, store: SharedStore, listener: LineListener) {
    this.#settings = settings;
    this.#store = store;
    this.#listener = listener;
    this.#names = namesOf(settings.store);
    this.#election = new Election(this.#names.host, (signal) => this.#serve(signal));
  }

  /** The host, if it is in this tab. */
  get ownHost(): Host | undefined {
    return this.#host;
  }

  async open(): Promise<void> {
    const { signal } = this.#life;
    await hold(this.#names.tab(this.#id), signal);
    const listening = [this.#names.all, this.#names.tab(this.#id)].map((name) => {
      const channel = new BroadcastChannel(name);
      channel.onmessage = ({ data }) => this.#hear(data);
      return channel;
    });
    this.#toHost = new BroadcastChannel(this.#names.host);
    const timer = setInterval(() => this.#ping(), PING_MILLISECONDS);
    signal.addEventListener("abort", () => {
      clearInterval(timer);
      for (const channel of [...listening, this.#toHost]) channel?.close();
      this.#toHost = undefined;
    });
    // A page that is about to be frozen hands over at once, rather than after the pings.
    globalThis.document?.addEventListener("freeze", () => this.#election.withdraw(), { signal });
    globalThis.document?.addEventListener("resume", () => this.#election.stand(), { signal });
    this.#election.stand();
    this.send({ type: "ping" });
  }

  send(ask: Ask): void {
    const [message, host] = [{ ...ask, term: this.#term, tab: this.#id } as ToHost, this.#host];
    if (host) queueMicrotask(() => host.hear(message));
    else this.#toHost?.postMessage(message);
  }

  async close(): Promise<void> {
    this.#life.abort();
    await this.#election.withdraw();
  }

  #hear(message: ToGuest): void {
    if (this.#life.signal.aborted || message.term < this.#term) return;
    this.#missedPings = 0;
    if (message.term > this.#term) {
      this.#term = message.term;
      if (this.#host && this.#host.term < message.term) this.#election.yield();
      this.send({ type: "hello", hubs: this.#settings.hubs });
      this.#listener.hostChanged();
    }
    if (message.type !== "hosting") this.#listener.hear(message);
  }

  /** It counts its own ticks, since after this tab's sleep the clock says nothing of the host. */
  #ping(): void {
    if (this.#election.isHost) return;
    if (++this.#missedPings <= this.#patience) {
      this.send({ type: "ping" });
      return;
    }
    this.#missedPings = 0;
    this.#election.stand(true);
  }

  async #serve(signal: AbortSignal): Promise<void> {
    let host: Host | undefined;
    try {
      const own = {
        id: this.#id,
        hear: (message: ToGuest) => this.#hear(message),
        deposed: () => this.#election.yield(),
      };
      host = await Host.start(this.#settings, this.#store, own);
      if (signal.aborted) {
        this.#patience *= 2;
      } else {
        this.#host = host;
        host.announce();
        this.#hear({ type: "hosting", term: host.term });
      }
    } catch (error) {
      const { code, message } = failureOf(error);
      this.#listener.failed(new SynclineError(code, message, { cause: error }));
      return;
    }
    const stopped = new Promise<void>((resolve) => {
      // At once, so that no message goes to a host that has been replaced.
      const stop = () => {
        this.#host = undefined;
        resolve(host.stop().catch(() => {}));
      };
      if (signal.aborted) stop();
      else signal.addEventListener("abort", stop, { once: true });
    });
    await stopped;
  }
}
