import { type Deferred, deferred } from "../listeners.js";
import type { TokenNeed } from "../records.js";
import type { Request } from "../session.js";
import type { Ask, Credential, Tell } from "./messages.js";

/** How long a tab's provider may take, before that of an older tab is asked too. */
const PATIENCE_MILLISECONDS = 5000;

/** The link's token comes from the tab that has been given a token or a provider last. */
export class Credentials {
  readonly #byTab = new Map<string, Credential>();
  readonly #asked = new Map<number, Deferred<string>>();
  readonly #ask: (request: Request) => Promise<void>;
  readonly #tell: (tab: string, message: Tell) => void;
  /** A plain token, or else the id of a tab with a provider. */
  #inUse: string | undefined;
  #lastId = 0;

  constructor(
    inUse: string | undefined,
    ask: (request: Request) => Promise<void>,
    tell: (tab: string, message: Tell) => void,
  ) {
    this.#inUse = inUse;
    this.#ask = ask;
    this.#tell = tell;
  }

  set(tab: string, credential: Credential): void {
    this.#byTab.set(tab, credential);
    this.takeLatest();
  }

  remove(tab: string): void {
    this.#byTab.delete(tab);
  }

  takeLatest(): void {
    const all = this.#latestFirst();
    const [tab, { token } = { token: undefined }] = all[0] ?? [];
    if (tab === undefined || (token ?? tab) === this.#inUse) return;
    this.#inUse = token ?? tab;
    const canRenew = all.some(([, { hasProvider }]) => hasProvider);
    this.#ask({ method: "reauthorize", token, canRenew }).catch(() => {});
  }

  async provide(need: TokenNeed): Promise<string> {
    const [id, answer] = [++this.#lastId, deferred<string>()];
    const tabs = this.#latestFirst().filter(([, { hasProvider }]) => hasProvider);
    if (tabs.length === 0) throw new Error("no open tab has a token provider");
    const timers = tabs.map(([tab], index) =>
      setTimeout(() => this.#tell(tab, { type: "need", id, need }), index * PATIENCE_MILLISECONDS),
    );
    this.#asked.set(id, answer);
    return answer.promise.finally(() => {
      this.#asked.delete(id);
      for (const timer of timers) clearTimeout(timer);
    });
  }

  provided({ id, token, failure }: Ask & { type: "provided" }): void {
    if (failure === undefined) this.#asked.get(id)?.resolve(token as string);
    else this.#asked.get(id)?.reject(new Error(failure));
  }

  #latestFirst(): [string, Credential][] {
    return [...this.#byTab].sort(([, one], [, other]) => other.givenAt - one.givenAt);
  }
}
