import { invalid } from "./errors.js";
import type { Json } from "./json.js";
import { Listeners, type Stop, type WaitOptions } from "./listeners.js";
import type { Presence } from "./records.js";

/** What a peer shows: named fields, so that an app and its editors can each have their own. */
export type PresenceState = { [field: string]: Json };

/** What this client shows the others in a room, and what they show. None of it is stored. */
export class RoomPresence {
  readonly #show: (state: PresenceState | undefined) => void;
  readonly #follow: (listener: (others: Presence[]) => void) => void;
  readonly #listeners = new Listeners<void>();
  #own: PresenceState | undefined;
  #others: readonly Presence[] = [];
  #isFollowing = false;

  /** @internal */
  constructor(
    show: (state: PresenceState | undefined) => void,
    follow: (listener: (others: Presence[]) => void) => void,
  ) {
    this.#show = show;
    this.#follow = follow;
  }

  /** What this client shows. */
  get own(): Readonly<PresenceState> | undefined {
    return this.#own;
  }

  /** Shows this whenever there is a link, or with `undefined` nothing. */
  set(state: PresenceState | undefined): void {
    if (state !== undefined && (typeof state !== "object" || !state || Array.isArray(state))) {
      throw invalid("a presence must be an object");
    }
    this.#show(state);
    this.#own = state;
    this.#start();
  }

  /** Changes some fields and keeps the others. One that is `undefined` is removed. */
  update(fields: { [field: string]: unknown }): void {
    const all = Object.entries({ ...this.#own, ...fields });
    const kept = all.filter((field): field is [string, Json] => field[1] !== undefined);
    this.set(kept.length > 0 ? Object.fromEntries(kept) : undefined);
  }

  /** The other peers that show anything. It is the same array until they change. */
  others<T = Json>(): readonly Presence<T>[] {
    this.#start();
    return this.#others as readonly Presence<T>[];
  }

  /** Listens for changes to the others. */
  onChange<T = Json>(
    listener: (others: readonly Presence<T>[]) => void,
    options?: WaitOptions,
  ): Stop {
    this.#start();
    return this.#listeners.add(() => listener(this.others<T>()), options);
  }

  #start(): void {
    if (this.#isFollowing) return;
    this.#isFollowing = true;
    this.#follow((others) => {
      if (others.length + this.#others.length === 0) return;
      this.#others = others;
      this.#listeners.tell();
    });
  }
}
