// Waiting and listening, with an `AbortSignal`.

import { checkOptions, SynclineError } from "./errors.js";

export interface WaitOptions {
  /** Ends the wait or the listening. It takes back nothing that has been saved. */
  signal?: AbortSignal;
}

/** Refuses a `timeout` or the like, with which a wait would never end. */
export function signalOf(options: WaitOptions = {}): AbortSignal | undefined {
  checkOptions(options, ["signal"]);
  return options.signal;
}

/** Ends a subscription. */
export type Stop = () => void;

/** Each signal gets one listener, since Node warns of more than ten. */
const stopsOf = new WeakMap<AbortSignal, Set<Stop>>();

/** Calls `stop` once `signal` aborts, unless the function that it returns is called first. */
function onAbort(signal: AbortSignal, stop: Stop): () => void {
  if (signal.aborted) {
    stop();
    return () => {};
  }
  const stops = stopsOf.get(signal) ?? new Set();
  if (!stopsOf.has(signal)) {
    stopsOf.set(signal, stops);
    signal.addEventListener("abort", () => {
      for (const each of stops) each();
    });
  }
  stops.add(stop);
  return () => stops.delete(stop);
}

export function until(signal: AbortSignal | undefined, stop: Stop): Stop {
  const forget = signal && onAbort(signal, stop);
  return () => {
    forget?.();
    stop();
  };
}

export function abortable<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    promise.then(resolve, reject).finally(onAbort(signal, () => reject(signal.reason)));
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

/** Gives `onError` a refusal by the room, in place of a result. Any other error is a bug, and is thrown. */
export function attempt<T>(
  action: () => T,
  onError: (error: SynclineError) => void,
): T | undefined {
  try {
    return action();
  } catch (error) {
    if (!(error instanceof SynclineError)) throw error;
    tell(onError, error);
    return undefined;
  }
}
