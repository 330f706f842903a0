// What someone has typed in an issue and not yet submitted. It outlives the issue too.

import { keysOf, placeOf } from "../../rules.js";
import { unsentNames, useUnsentText } from "../controls/forms";
import { useProject } from "../project/context";

/** With the text that it started from, so that the hub can tell whether that has changed since. */
interface Edit {
  from: string;
  to: string;
}

export function useUnsentComment(issueId: string) {
  return useUnsentText(`${useProject().me.id}/${issueId}/comment`);
}

/** An edit of the title or the comment in a cell. */
export function useUnsentEdit(cell: string): [Edit | undefined, (edit?: Edit) => void] {
  const [json, setJson] = useUnsentText(`${useProject().me.id}/${cell}`);
  return [json ? JSON.parse(json) : undefined, (edit) => setJson(edit ? JSON.stringify(edit) : "")];
}

function Stranded({ label, text, onDiscard }: { label: string; text?: string; onDiscard(): void }) {
  if (!text) return null;
  return (
    <div className="stack">
      <label className="field">
        {label}
        <textarea readOnly value={text} />
      </label>
      <footer>
        <button type="button" className="button" onClick={onDiscard}>
          Discard this text
        </button>
      </footer>
    </div>
  );
}

function StrandedEdit({ cell }: { cell: string }) {
  const [edit, setEdit] = useUnsentEdit(cell);
  const isTitle = placeOf(cell)?.part === "fields";
  const label = isTitle ? "The title that you were writing" : "Your edit of a deleted comment";
  return <Stranded label={label} text={edit?.to} onDiscard={() => setEdit()} />;
}

/** The edits of whatever was deleted under their author. */
export function StrandedEdits({ issueId }: { issueId: string }) {
  const { room, me } = useProject();
  return unsentNames(`${me.id}/${keysOf(issueId).all}`)
    .map((name) => name.slice(me.id.length + 1))
    .filter((cell) => !room.has(cell))
    .map((cell) => <StrandedEdit key={cell} cell={cell} />);
}

/** The comment that someone was writing when the issue was deleted under them. */
export function StrandedComment({ issueId }: { issueId: string }) {
  const [text, setText] = useUnsentComment(issueId);
  return (
    <Stranded label="The comment that you were writing" text={text} onDiscard={() => setText("")} />
  );
}
