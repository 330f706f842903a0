import { Activity } from "./activity.js";
import { Cells } from "./cells.js";
import { coalesced, element, say } from "./page.js";
import { type Overview, Past } from "./past.js";
import { Timeline } from "./timeline.js";

/** The chosen room. It keeps the timeline, the cells and the activity at one epoch. */
export class Room {
  readonly #closing = new AbortController();
  readonly #prefix = element<HTMLInputElement>("prefix");
  readonly #author = element<HTMLInputElement>("author");
  readonly #timeline = new Timeline((epoch) => this.#choose(epoch));
  readonly #past: Past;
  readonly #cells: Cells;
  readonly #activity: Activity;
  #overview: Overview | undefined;
  #at: number | undefined;
  /** Whether a request has failed, so that all is to be read again. */
  #isStale = false;

  readonly #loadCells = this.#loader(
    () => this.#cells.load(this.#at, this.#prefix.value),
    (cause) => this.#cells.clear(`The cells cannot be shown: ${cause}.`),
  );

  readonly #loadActivity = this.#loader(
    async () => {
      const author = this.#author.value || undefined;
      await this.#activity.load({ prefix: this.#prefix.value, author });
      this.#mark();
    },
    (cause) => this.#activity.clear(`The activity cannot be shown: ${cause}.`),
  );

  /** Looks whether the room has changed. */
  readonly refresh = this.#loader(
    async () => this.#take(await this.#past.get("versions")),
    (cause) => say("trouble", `Not live: ${cause}`),
  );

  constructor(
    readonly name: string,
    token: string,
  ) {
    this.#past = new Past(name, token, this.#closing.signal);
    this.#cells = new Cells(this.#past, this.#loadCells);
    this.#activity = new Activity(this.#past, this.#loadActivity, (epoch) => this.#choose(epoch));
    this.#prefix.value = this.#author.value = "";
    this.#author.oninput = () => this.#activity.turnTo(this.#at);
    this.#prefix.oninput = () => {
      this.#cells.rewind();
      this.#loadCells();
      this.#activity.turnTo(this.#at);
    };
    say("room-name", name);
    say("trouble", "");
    this.refresh();
  }

  close(): void {
    this.#closing.abort();
  }

  #loader(load: () => Promise<void>, complain: (cause: string) => void): () => void {
    return coalesced(() =>
      load().catch((error: Error) => {
        if (this.#closing.signal.aborted) return;
        this.#isStale = true;
        complain(error instanceof TypeError ? "the hub is out of reach" : error.message);
      }),
    );
  }

  #take(overview: Overview): void {
    const old = this.#overview;
    const isRewritten =
      this.#isStale || old?.whole_from !== overview.whole_from || overview.latest < old.latest;
    const hasMoved = old?.latest !== overview.latest;
    [this.#overview, this.#isStale] = [overview, false];
    say("trouble", "");
    this.#timeline.show(overview, this.#at);
    if (isRewritten || (hasMoved && this.#at === undefined)) this.#loadCells();
    if (isRewritten) this.#loadActivity();
    else if (hasMoved && this.#activity.isAtEnd) {
      // New entries would push the chosen one off its page.
      if (this.#at === undefined) this.#loadActivity();
      else this.#activity.turnTo(old?.latest);
    }
  }

  #choose(epoch: number | undefined): void {
    this.#at = epoch;
    if (this.#overview) this.#timeline.show(this.#overview, epoch);
    this.#loadCells();
    this.#activity.bringIn(epoch);
    this.#mark();
  }

  #mark(): void {
    const entry = this.#activity.mark(this.#at);
    this.#cells.mark(new Set(entry?.changes.map((change) => change.key)));
  }
}
