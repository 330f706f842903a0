// The keyboard. One table says what each key does, to the app and to its help sheet.

import { useEffect, useEffectEvent } from "react";

export const SHORTCUTS = {
  Anywhere: {
    newIssue: { does: "New issue", keys: ["c"] },
    search: { does: "Search", keys: ["/"] },
    switchView: { does: "Board or list", keys: ["v"] },
    undo: { does: "Undo", keys: ["Mod+z"] },
    redo: { does: "Redo", keys: ["Mod+Shift+z"] },
    close: { does: "Close the issue", keys: ["Escape"] },
    help: { does: "This sheet", keys: ["?"] },
  },
  "Among the issues": {
    down: { does: "Next", keys: ["ArrowDown", "j"] },
    up: { does: "Previous", keys: ["ArrowUp", "k"] },
    left: { does: "Column to the left", keys: ["ArrowLeft", "h"] },
    right: { does: "Column to the right", keys: ["ArrowRight", "l"] },
    open: { does: "Open", keys: ["Enter"] },
  },
  "On the selected issue": {
    moveLeft: { does: "Move a step back", keys: ["Shift+ArrowLeft"] },
    moveRight: { does: "Move a step on", keys: ["Shift+ArrowRight"] },
    moveUp: { does: "Move up its column", keys: ["Shift+ArrowUp"] },
    moveDown: { does: "Move down its column", keys: ["Shift+ArrowDown"] },
    take: { does: "Assign to me, or to nobody", keys: ["a"] },
    prioritize: { does: "Set the priority", keys: ["0", "1", "2", "3", "4"] },
  },
};

const ALL = {
  ...SHORTCUTS.Anywhere,
  ...SHORTCUTS["Among the issues"],
  ...SHORTCUTS["On the selected issue"],
};

type Handlers = { [name in keyof typeof ALL]?: (key: string) => void };

function chordOf({ key, shiftKey, ctrlKey, metaKey }: KeyboardEvent): string {
  // Shift is part of typing a sign or a digit, on one layout or another.
  const isShifted = shiftKey && /^[a-z]/i.test(key);
  const name = key.length === 1 ? key.toLowerCase() : key;
  return `${ctrlKey || metaKey ? "Mod+" : ""}${isShifted ? "Shift+" : ""}${name}`;
}

function isForShortcuts(event: KeyboardEvent): boolean {
  if (event.altKey || event.isComposing || document.querySelector(":modal, :popover-open"))
    return false;
  const isTyping = (event.target as Element).closest("input, textarea, select, [contenteditable]");
  return !isTyping || event.key === "Escape";
}

export function useShortcuts(handlers: Handlers): void {
  const onKeyDown = useEffectEvent((event: KeyboardEvent) => {
    if (!isForShortcuts(event)) return;
    const names = Object.keys(handlers) as (keyof Handlers)[];
    const name = names.find((it) => ALL[it].keys.includes(chordOf(event)));
    const isInPanel = (event.target as Element).closest("aside");
    if (!name || (isInPanel && !(name in SHORTCUTS.Anywhere))) return;
    event.preventDefault();
    handlers[name]?.(event.key);
  });
  useEffect(() => {
    const listener = (event: KeyboardEvent) => onKeyDown(event);
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}
