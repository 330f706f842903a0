import { SynclineError } from "../errors.js";

/** A store's running work, which its closing waits for. */
export class Tasks {
  readonly #life = new AbortController();
  readonly #running = new Set<Promise<unknown>>();
  readonly #lanes = new Map<string, Promise<unknown>>();

  /** Aborts when the store begins to close. */
  get signal(): AbortSignal {
    return this.#life.signal;
  }

  async run<T>(work: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    const task = work();
    this.#running.add(task);
    try {
      return await task;
    } finally {
      this.#running.delete(task);
    }
  }

  /** Runs `work` after all that came to this lane before it. */
  inLane<T>(lane: string, work: () => Promise<T>): Promise<T> {
    return this.run(() => {
      const task = (this.#lanes.get(lane) ?? Promise.resolve()).then(work);
      const leave = () => this.#lanes.get(lane) === last && this.#lanes.delete(lane);
      const last: Promise<unknown> = task.then(leave, leave);
      this.#lanes.set(lane, last);
      return task;
    });
  }

  /** Refuses new work, and waits for the rest. */
  async close(): Promise<void> {
    this.#life.abort(new SynclineError("closed", "the store is closed"));
    await Promise.allSettled(this.#running);
  }
}
