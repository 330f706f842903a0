// CodeMirror would turn CRLF and CR into LF, and so move every later position. Here a CR is a
// character like any other, and the user's keys treat a CRLF as one line break.

import {
  EditorSelection,
  EditorState,
  type Extension,
  Prec,
  type Text,
  type Transaction,
  type TransactionSpec,
} from "@codemirror/state";
import { Decoration, EditorView } from "@codemirror/view";

function isInsideBreak(doc: Text, pos: number): boolean {
  return pos > 0 && doc.sliceString(pos - 1, pos + 1) === "\r\n";
}

/** Only the breaks beside a caret: a move from another line would be pushed past the others. */
const atomicBreaks = EditorView.atomicRanges.of(({ state: { doc, selection } }) => {
  const middles = selection.ranges.flatMap(({ head }) => [head - 1, head + 1]);
  const breaks = middles.filter((pos) => isInsideBreak(doc, pos));
  return Decoration.set(
    breaks.map((pos) => Decoration.mark({}).range(pos - 1, pos + 1)),
    true,
  );
});

const hidden = Decoration.replace({});

/** Keeps CRs out of the page: CodeMirror does not preserve a composition in a node that has one. */
function hideCrs(kind: "ofBreaks" | "lone"): Extension {
  return EditorView.decorations.of(({ state: { doc }, visibleRanges }) => {
    const places = visibleRanges.flatMap(({ from, to }) =>
      [...doc.sliceString(from, to).matchAll(/\r/g)].map(({ index }) => from + index),
    );
    const wanted = places.filter((pos) => isInsideBreak(doc, pos + 1) === (kind === "ofBreaks"));
    return Decoration.set(wanted.map((pos) => hidden.range(pos, pos + 1)));
  });
}

function selectOutsideBreaks({ newDoc, newSelection }: Transaction): TransactionSpec[] {
  const outside = (pos: number) => pos - Number(isInsideBreak(newDoc, pos));
  const ranges = newSelection.ranges.map((range) => {
    const [anchor, head] = [outside(range.anchor), outside(range.head)];
    const isSame = anchor === range.anchor && head === range.head;
    return isSame ? range : EditorSelection.range(anchor, head, range.goalColumn);
  });
  if (ranges.every((range, index) => range === newSelection.ranges[index])) return [];
  return [{ selection: EditorSelection.create(ranges, newSelection.mainIndex), sequential: true }];
}

/** Gives new lines the CRLF of the line that they were typed in. */
function continueCrlf({ changes, startState: { doc }, newDoc }: Transaction): TransactionSpec[] {
  const added: { from: number; insert: string }[] = [];
  changes.iterChangedRanges((from, to, fromAfter, toAfter) => {
    const line = doc.lineAt(from);
    if (!isInsideBreak(doc, line.number < doc.lines ? line.to : line.from - 1)) return;
    // Enter takes the CR for white space at the end of the line, and deletes it.
    const end = toAfter + Number(from < to && isInsideBreak(doc, to));
    for (const { index } of newDoc.sliceString(fromAfter, end).matchAll(/\n/g)) {
      const pos = fromAfter + index;
      if (!isInsideBreak(newDoc, pos)) added.push({ from: pos, insert: "\r" });
    }
  });
  return added.length > 0 ? [{ changes: added, sequential: true }] : [];
}

export const lineEndings: Extension = [
  Prec.highest(EditorState.lineSeparator.of("\n")),
  // The clipboard has its system's line endings, whatever the text's are.
  EditorView.clipboardInputFilter.of((text) => text.replaceAll("\r\n", "\n")),
  atomicBreaks,
  // So `highlightSpecialChars` marks only the lone ones.
  Prec.highest(hideCrs("ofBreaks")),
  Prec.lowest(hideCrs("lone")),
  EditorState.transactionFilter.of((transaction) => {
    const isInput = transaction.isUserEvent("input");
    if (!isInput && !transaction.isUserEvent("select")) return transaction;
    const fixes = isInput ? continueCrlf(transaction) : selectOutsideBreaks(transaction);
    return fixes.length > 0 ? [transaction, ...fixes] : transaction;
  }),
];
