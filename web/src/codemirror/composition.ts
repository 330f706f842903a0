import type { EditorView } from "@codemirror/view";

/** How many units a composition is expected to grow by, at most. */
const MAX_GROWTH = 100;

/** The range in which a change of the room must wait until the composition has ended. */
export function heldByComposition(view: EditorView): { from: number; to: number } {
  const { doc, selection } = view.state;
  // After any other change, CodeMirror cuts an EditContext's positions off at the length that the
  // text had then. So a composition that grew past that length would be replaced only in part.
  const hasEditContext = Boolean((view.contentDOM as { editContext?: object }).editContext);
  if (hasEditContext && doc.length - selection.main.head < MAX_GROWTH) {
    return { from: 0, to: doc.length };
  }
  // A browser drops its composition when the text node changes, and one node may be a whole line.
  return doc.lineAt(selection.main.head);
}
