// The others' selections, as decorations.

import { type ChangeDesc, RangeSet, StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, WidgetType } from "@codemirror/view";
import { type Caret, caretElement, selectionAttributes } from "../carets.js";

class CaretWidget extends WidgetType {
  readonly #caret: Caret;

  constructor(caret: Caret) {
    super();
    this.#caret = caret;
  }

  override eq(other: CaretWidget): boolean {
    return this.#caret.name === other.#caret.name && this.#caret.color === other.#caret.color;
  }

  toDOM(view: EditorView): HTMLElement {
    return caretElement(this.#caret, view.dom.ownerDocument);
  }

  override ignoreEvent(): boolean {
    return false;
  }
}

/** The editor would cut off a name above its first line. */
const spaceForNames = EditorView.baseTheme({ ".cm-content": { paddingTop: "14px" } });

const redraw = StateEffect.define<DecorationSet>();

export const caretLayer = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update: (drawn, transaction) =>
    transaction.effects.findLast((effect) => effect.is(redraw))?.value ??
    drawn.map(transaction.changes),
  provide: (field) => [EditorView.decorations.from(field), spaceForNames],
});

/** The effects that bring `drawn` up to date, if any. `toEditor` maps the room's positions. */
export function drawCarets(
  drawn: DecorationSet,
  carets: readonly Caret[],
  toEditor: ChangeDesc,
): StateEffect<DecorationSet>[] {
  const place = (pos: number) => toEditor.mapPos(Math.min(pos, toEditor.length));
  const ranges = carets.flatMap((caret) => {
    const [anchor, head] = [place(caret.anchor), place(caret.head)];
    // It stays to the left of what is typed at its place, as the peer's own caret does.
    const bar = Decoration.widget({ widget: new CaretWidget(caret), side: -1 }).range(head);
    if (anchor === head) return [bar];
    const mark = Decoration.mark({ attributes: selectionAttributes(caret) });
    return [bar, mark.range(Math.min(anchor, head), Math.max(anchor, head))];
  });
  const wanted = Decoration.set(ranges, true);
  const isDrawn = drawn.size === wanted.size && RangeSet.eq([drawn], [wanted]);
  return isDrawn ? [] : [redraw.of(wanted)];
}
