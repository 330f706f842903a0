// Whatever comes from the hub reaches the page only as text nodes, by way of `visible`.

export type Child = Node | string;

export function element<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** Spells out control characters as JSON would, so that none can hide or reorder the text around it. */
export function visible(text: string): string {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function make<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  className: string,
  children: Child | Child[] = [],
): HTMLElementTagNameMap[K] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of [children].flat()) {
    made.append(typeof child === "string" ? visible(child) : child);
  }
  return made;
}

export function say(id: string, text: string): void {
  // A screen reader would repeat it.
  if (element(id).textContent !== visible(text)) element(id).textContent = visible(text);
}

/** Unlike `disabled`, it leaves the focus where it is. The button's handler has to check for itself. */
export function enable(id: string, isEnabled: boolean): void {
  element(id).ariaDisabled = String(!isEnabled);
}

/** An element's children. One that has not changed stays as it is, with its focus and what is unfolded in it. */
export class Rows<T> {
  readonly #parent: HTMLElement;
  readonly #draw: (item: T) => HTMLElement;
  #drawn = new Map<string, HTMLElement>();

  constructor(id: string, draw: (item: T) => HTMLElement) {
    this.#parent = element(id);
    this.#draw = draw;
    this.#parent.replaceChildren();
  }

  /** Gives each item with its row. */
  show(items: T[]): [T, HTMLElement][] {
    const old = this.#drawn;
    this.#drawn = new Map();
    const rows = items.map((item): [T, HTMLElement] => {
      const content = JSON.stringify(item);
      const row = old.get(content) ?? this.#draw(item);
      old.delete(content);
      this.#drawn.set(content, row);
      return [item, row];
    });
    for (const row of old.values()) row.remove();
    let next = this.#parent.firstChild;
    for (const [, row] of rows) {
      if (row === next) next = row.nextSibling;
      else this.#parent.insertBefore(row, next);
    }
    return rows;
  }
}

/** Runs `work` one at a time, and once more if it has been asked for meanwhile. */
export function coalesced(work: () => Promise<void>): () => void {
  let isRunning = false;
  let isDue = false;
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isDue) {
        isDue = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}
