import { useState } from "react";
import { FIRST_STATUSES, LIMITS, mayPlan, UNPLANNED } from "../../rules.js";
import { Dialog } from "../controls/dialog";
import { submitOnModEnter, submitting, useUnsentText } from "../controls/forms";
import { notify } from "../controls/toast";
import { messageOf } from "../controls/wording";
import { fileIssue } from "../project/actions";
import { openIssue } from "../project/address";
import { useProject } from "../project/context";
import { type Plan, Planning } from "./planning";

export function NewIssue({ onClose }: { onClose(): void }) {
  const { key, room, me } = useProject();
  const [title, setTitle] = useUnsentText(`${me.id}/${key}/title`);
  const [description, setDescription] = useUnsentText(`${me.id}/${key}/description`);
  const [plan, setPlan] = useState<Plan>(UNPLANNED);
  const [problem, setProblem] = useState<string>();

  const submit = submitting(() => {
    try {
      const { id } = fileIssue(room, { ...plan, title: title.trim(), description });
      notify({ text: "Filed the issue", action: { name: "Open", run: () => openIssue(id) } });
      setTitle("");
      setDescription("");
      onClose();
    } catch (error) {
      setProblem(messageOf(error));
    }
  });

  return (
    <Dialog title="New issue" onClose={onClose}>
      <form className="stack" onSubmit={submit} onKeyDown={submitOnModEnter}>
        <label className="field">
          Title
          <input
            value={title}
            onChange={({ target }) => setTitle(target.value)}
            required
            pattern=".*\S.*"
            maxLength={LIMITS.title}
            data-autofocus
          />
        </label>
        <label className="field">
          Description
          <textarea
            value={description}
            onChange={({ target }) => setDescription(target.value)}
            maxLength={LIMITS.text}
            placeholder="You can format it and attach files once it is filed."
          />
        </label>
        {mayPlan(me) && (
          <Planning
            plan={plan}
            statuses={FIRST_STATUSES}
            onChange={(change) => setPlan({ ...plan, ...change })}
          />
        )}
        <p className="problem" role="alert">
          {problem}
        </p>
        <footer>
          <button type="submit" className="button primary">
            File issue
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
