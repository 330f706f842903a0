import { type Issue, keysOf, LIMITS } from "../../rules.js";
import { attempt } from "../controls/toast";
import { useProject } from "../project/context";
import { useUnsentEdit } from "./unsent";

/** Two rewordings of a title make no sense merged. The later one comes back to its author, who then chooses. */
export function Title({ issue, isEditable }: { issue: Issue; isEditable: boolean }) {
  const { actions } = useProject();
  const [edit, setEdit] = useUnsentEdit(keysOf(issue.id).fields);
  const save = () => {
    const title = edit?.to.replace(/\s+/g, " ").trim();
    if (edit && title) actions.change(issue, { title }, { title: edit.from });
    setEdit();
  };
  return (
    <>
      <textarea
        className="issue-title"
        aria-label="Title"
        rows={1}
        maxLength={LIMITS.title}
        readOnly={!isEditable}
        value={edit?.to ?? issue.title}
        onChange={({ target }) => setEdit({ from: edit?.from ?? issue.title, to: target.value })}
        onBlur={() => attempt(save)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.nativeEvent.isComposing) return;
          event.preventDefault();
          attempt(save);
        }}
      />
      {edit && (
        <p className="callout line unsent-title">
          This title is not saved yet.
          <span className="spacer" />
          <button type="button" className="button" onClick={() => setEdit()}>
            Discard
          </button>
          <button type="button" className="button primary" onClick={() => attempt(save)}>
            Save title
          </button>
        </p>
      )}
    </>
  );
}
