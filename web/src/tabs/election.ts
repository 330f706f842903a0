import { deferred } from "../listeners.js";

/** Being the host, for as long as `signal` has not aborted. */
export type Serve = (signal: AbortSignal) => Promise<void>;

/**
 * One tab's bid to be the host. The lock only spares the tabs a race: the store fences off a host
 * that has lost it without knowing.
 */
export class Election {
  readonly #name: string;
  readonly #serve: Serve;
  #bid: AbortController | undefined;
  #serving: Promise<void> = Promise.resolve();
  #isHost = false;

  constructor(name: string, serve: Serve) {
    this.#name = name;
    this.#serve = serve;
  }

  get isHost(): boolean {
    return this.#isHost;
  }

  /** Waits its turn, or with `steal` takes the place of a host that does not answer. */
  stand(steal = false): void {
    if (this.#bid && !steal) return;
    this.#bid?.abort();
    const bid = new AbortController();
    this.#bid = bid;
    const granted = () => {
      this.#serving = this.#serving.then(async () => {
        if (bid.signal.aborted) return;
        this.#isHost = true;
        await this.#serve(bid.signal).finally(() => {
          this.#isHost = false;
        });
      });
      // A page that is being frozen cannot wait for its host to stop.
      return aborted(bid.signal);
    };
    navigator.locks
      .request(this.#name, steal ? { steal } : { signal: bid.signal }, granted)
      .catch(() => {
        // Another tab has stolen the lock.
        if (this.#bid === bid) this.yield();
      });
  }

  /** Stops being the host, and goes to the end of the line. */
  yield(): void {
    this.withdraw();
    this.stand();
  }

  /** Resolves once it is not the host. */
  withdraw(): Promise<void> {
    this.#bid?.abort();
    this.#bid = undefined;
    return this.#serving;
  }
}

/** Takes a lock, and keeps it until `signal` aborts. */
export function hold(name: string, signal: AbortSignal): Promise<void> {
  const granted = deferred<void>();
  const keep = () => {
    granted.resolve();
    return aborted(signal);
  };
  navigator.locks.request(name, keep).catch(granted.reject);
  return granted.promise;
}

function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    signal.addEventListener("abort", () => resolve(), { once: true });
  });
}
