import { make } from "./page.js";

const FIRST_CHARACTERS = 1200;

/** What a row or a line counts for, beside its text. */
const LINE_CHARACTERS = 30;

/** How much more of something long is drawn. */
export class Allowance {
  isExceeded = false;
  #left: number;

  constructor(characters: number) {
    this.#left = characters;
  }

  text(text: string): string {
    const part = text.slice(0, Math.max(this.#left, 0));
    this.#left -= part.length;
    if (part.length === text.length) return text;
    this.isExceeded = true;
    return `${part.replace(/\p{Surrogate}$/u, "")}…`;
  }

  /** As many as there is space for, once each before them has been drawn. */
  *some<T>(items: Iterable<T>): Iterable<T> {
    for (const item of items) {
      this.isExceeded ||= this.#left <= 0;
      if (this.isExceeded) return;
      yield item;
      this.#left -= LINE_CHARACTERS;
    }
  }
}

/** The start of something, with a button for more if it is long. */
export function excerpt(draw: (allowance: Allowance) => HTMLElement[]): HTMLElement {
  const holder = make("div", "excerpt");
  holder.tabIndex = -1;
  const fill = (characters: number) => {
    const allowance = new Allowance(characters);
    holder.replaceChildren(make("div", "", draw(allowance)));
    if (!allowance.isExceeded) return;
    holder.appendChild(make("button", "more", "Show more")).onclick = () => {
      fill(characters * 8);
      holder.focus({ preventScroll: true });
    };
  };
  fill(FIRST_CHARACTERS);
  return holder;
}
