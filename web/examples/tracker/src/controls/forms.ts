import { type KeyboardEvent, type SubmitEvent, useState } from "react";

/** Handles a form's submission with its texts, by name. */
export function submitting(handle: (values: Record<string, string | undefined>) => unknown) {
  return (event: SubmitEvent<HTMLFormElement>) => {
    event.preventDefault();
    const fields = [...new FormData(event.currentTarget)];
    handle(Object.fromEntries(fields.map(([name, value]) => [name, String(value)])));
  };
}

export function submitOnModEnter(event: KeyboardEvent<HTMLFormElement>): void {
  if (event.key === "Enter" && (event.metaKey || event.ctrlKey))
    event.currentTarget.requestSubmit();
}

const UNSENT = "tracker-unsent/";

/** What someone has typed and not yet submitted. It outlives its form, and a reload. */
export function useUnsentText(name: string): [string, (text: string) => void] {
  const key = UNSENT + name;
  const [text, setText] = useState(() => localStorage.getItem(key) ?? "");
  const keep = (next: string) => {
    setText(next);
    if (next) localStorage.setItem(key, next);
    else localStorage.removeItem(key);
  };
  return [text, keep];
}

/** The names of the unsent texts that start with a prefix. */
export function unsentNames(prefix: string): string[] {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(UNSENT + prefix));
  return keys.map((key) => key.slice(UNSENT.length)).sort();
}
