import type { Stop } from "../listeners.js";
import type { Request } from "../session.js";

/** A link shows one presence in a room: that of the tab which has set one last, and still has it. */
export class Presences {
  readonly #ask: (request: Request) => Promise<void>;
  /** By room and tab, the latest last. */
  readonly #states = new Map<string, Map<string, string>>();

  constructor(ask: (request: Request) => Promise<void>) {
    this.#ask = ask;
  }

  /** Carries a request out if it sets a presence. */
  intercept(tab: string, request: string): [Promise<string>, Stop] | undefined {
    const { method, room, state } = JSON.parse(request);
    if (method !== "setPresence") return undefined;
    return [this.set(tab, room, state).then(() => "null"), () => {}];
  }

  async set(tab: string, room: string, state: string | undefined): Promise<void> {
    const states = this.#states.get(room) ?? new Map<string, string>();
    if (!states.delete(tab) && state === undefined) return;
    if (state !== undefined) states.set(tab, state);
    if (states.size > 0) this.#states.set(room, states);
    else this.#states.delete(room);
    await this.#ask({ method: "setPresence", room, state: [...states.values()].at(-1) });
  }
}
