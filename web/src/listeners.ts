// Waiting and listening, with an `AbortSignal`.

export interface WaitOptions {
  /** Ends the wait or the listening. It takes back nothing that has been saved. */
  signal?: AbortSignal;
}

/** Ends a subscription. */
export type Stop = () => void;

export function until(signal: AbortSignal | undefined, stop: Stop): Stop {
  if (signal?.aborted) stop();
  signal?.addEventListener("abort", stop, { once: true });
  return () => {
    signal?.removeEventListener("abort", stop);
    stop();
  };
}

export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    until(signal, abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(error: unknown): void;
}

/** Its rejection is no error while nobody waits for it. */
export function deferred<T>(): Deferred<T> {
  let settle!: Omit<Deferred<T>, "promise">;
  const promise = new Promise<T>((resolve, reject) => {
    settle = { resolve, reject };
  });
  promise.catch(() => {});
  return { promise, ...settle };
}

/** A listener's error is the app's own uncaught one, and disturbs neither sync nor other listeners. */
export function tell<T>(listener: (value: T) => void, value: T): void {
  try {
    listener(value);
  } catch (error) {
    queueMicrotask(() => {
      throw error;
    });
  }
}

export class Listeners<T> {
  readonly #all = new Set<(value: T) => void>();

  get size(): number {
    return this.#all.size;
  }

  add(listener: (value: T) => void, { signal }: WaitOptions = {}): Stop {
    const own = (value: T) => listener(value);
    this.#all.add(own);
    return until(signal, () => this.#all.delete(own));
  }

  tell(value: T): void {
    for (const listener of [...this.#all]) {
      if (this.#all.has(listener)) tell(listener, value);
    }
  }
}
