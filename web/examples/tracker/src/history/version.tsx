import { useCallback, useState } from "react";
import type { ActivityEntry } from "syncline";
import { type Issue, keysOf, mayReword, PRIORITIES, STATUSES } from "../../rules.js";
import { Dialog } from "../controls/dialog";
import { useLoaded } from "../controls/loading";
import { messageOf } from "../controls/wording";
import { Labels, PriorityIcon, StatusIcon } from "../issues/marks";
import { useProject } from "../project/context";

interface Props {
  issue: Issue;
  entry: ActivityEntry;
  onClose(): void;
}

/** An issue as it was just after an entry of its history. */
export function Version({ issue, entry: { epoch, time }, onClose }: Props) {
  const { room, me, actions } = useProject();
  const [problem, setProblem] = useState<string>();
  const load = useCallback(
    async (signal: AbortSignal) => {
      const [past, keys] = [await room.history.at(epoch, { signal }), keysOf(issue.id)];
      const [fields, html] = await Promise.all([
        past.get<Issue>(keys.fields),
        past.html(keys.description),
      ]);
      return fields && { ...fields, html };
    },
    [room, issue.id, epoch],
  );
  const { value: was, error } = useLoaded(load);

  // The status stays, since the workflow may have no way back. Restoring is a new entry, so nothing is lost.
  async function restore(title: string) {
    await room.history.revert({ key: keysOf(issue.id).description }, epoch);
    actions.change(issue, { title });
    onClose();
  }

  const when = time.toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
  return (
    <Dialog title={`As of ${when}`} onClose={onClose}>
      {was && (
        <article className="version stack">
          <h3>{was.title}</h3>
          <p className="line muted">
            <StatusIcon status={was.status} /> {STATUSES[was.status]}
            <PriorityIcon priority={was.priority} /> {PRIORITIES[was.priority]}
            <Labels labels={was.labels} />
          </p>
          {/* biome-ignore lint/security/noDangerouslySetInnerHtml: the library escapes it, and drops unsafe links. */}
          <div className="prose" dangerouslySetInnerHTML={{ __html: was.html ?? "" }} />
        </article>
      )}
      <p className="problem" role="alert">
        {problem ?? error?.message}
      </p>
      {was && mayReword(me, issue) && (
        <footer>
          <button
            type="button"
            className="button primary"
            onClick={() => restore(was.title).catch((error) => setProblem(messageOf(error)))}
          >
            Restore this title and description
          </button>
        </footer>
      )}
    </Dialog>
  );
}
