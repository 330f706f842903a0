import type { StorageStatus } from "../records.js";

interface Facts {
  persistent: boolean;
  /** The last write failed for lack of space. */
  isFull: boolean;
  /** An earlier store of this name was deleted. This one is new, and works. */
  isReplacement: boolean;
  /** Why this store is at its end. */
  end: "evicted" | "outdated" | undefined;
}

/** What a store knows of its disk, as a status. */
export class Health {
  onChange: (() => void) | undefined;
  #facts: Facts = { persistent: false, isFull: false, isReplacement: false, end: undefined };

  status(): StorageStatus {
    const { persistent, isFull, isReplacement, end } = this.#facts;
    const problem = end ?? (isFull ? "full" : isReplacement ? "evicted" : undefined);
    return problem ? { persistent, problem } : { persistent };
  }

  note(facts: Partial<Facts>): void {
    const before = this.status();
    this.#facts = { ...this.#facts, ...facts };
    const { persistent, problem } = this.status();
    if (persistent !== before.persistent || problem !== before.problem) this.onChange?.();
  }
}
