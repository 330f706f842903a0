import { defaultKeymap } from "@codemirror/commands";
import { markdown } from "@codemirror/lang-markdown";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { EditorView, keymap, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { useEffect, useRef } from "react";
import type { Room } from "syncline";
import { sharedText } from "syncline/codemirror";

const look = [
  EditorView.lineWrapping,
  EditorView.contentAttributes.of({ "aria-label": "Notes" }),
  placeholder("Write here, in Markdown. Everyone in the room sees it as you type."),
  EditorView.theme({
    "&.cm-focused": { outline: "none" },
    ".cm-scroller": { font: "inherit", lineHeight: "1.75" },
    ".cm-content": { minHeight: "70vh", padding: "2.5rem min(3rem, 5vw)" },
  }),
  syntaxHighlighting(
    HighlightStyle.define([
      { tag: tags.heading1, fontSize: "1.7em", fontWeight: "700" },
      { tag: tags.heading, fontSize: "1.2em", fontWeight: "650" },
      { tag: tags.strong, fontWeight: "700" },
      { tag: tags.emphasis, fontStyle: "italic" },
      { tag: tags.monospace, fontFamily: "ui-monospace, monospace", fontSize: "0.9em" },
      { tag: tags.link, color: "var(--accent)" },
      { tag: [tags.processingInstruction, tags.quote], color: "var(--muted)" },
    ]),
  ),
];

export function Editor({ room, onError }: { room: Room; onError: (error: Error) => void }) {
  const parent = useRef<HTMLElement>(null);
  useEffect(() => {
    const view = new EditorView({
      parent: parent.current as HTMLElement,
      extensions: [
        sharedText(room, "body", { onError }),
        markdown(),
        keymap.of(defaultKeymap),
        look,
      ],
    });
    view.focus();
    return () => view.destroy();
  }, [room, onError]);
  return <article ref={parent} />;
}
