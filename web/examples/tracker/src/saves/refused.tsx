// The changes that the hub has handed back, each with its reason and the ways out.

import { useState } from "react";
import { useLocation } from "wouter";
import { LIMITS, UNPLANNED } from "../../rules.js";
import { Dialog } from "../controls/dialog";
import { messageOf } from "../controls/wording";
import { download } from "../issue/download";
import { fileIssue, newComment } from "../project/actions";
import { useWorkspace } from "../workspace/context";
import type { Refusal } from "./refusals";

/** The ways that suit a refusal, by the words on their buttons. A draft goes only once its replacement is stored. */
function useRemedies(refusal: Refusal, onLeave: () => void): [string, () => unknown][] {
  const { project, drafts, issue, text, file, insisting, isOfDeletedComment } = refusal;
  const { me } = useWorkspace();
  const { room } = project;
  const [, navigate] = useLocation();
  const retry = () => Promise.all(drafts.map((draft) => room.retryDraft(draft)));
  const discard = () => Promise.all(drafts.map((draft) => room.discardDraft(draft)));

  const remedies: [string, () => unknown][] = [];
  if (insisting) {
    const [mutator, args] = insisting;
    remedies.push(["Use mine", () => room.call(mutator, args).stored().then(discard)]);
  } else if (isOfDeletedComment && issue && text) {
    const post = () => room.edit((tx) => tx.put(...newComment(me, issue.id, text)));
    remedies.push(["Post as a new comment", () => post().stored().then(discard)]);
  } else {
    remedies.push(["Try again", retry]);
  }
  if (issue) {
    const open = () => {
      navigate(`/${project.key}?issue=${issue.id}`);
      onLeave();
    };
    remedies.push(["Open issue", open]);
  } else if (text && project.name !== undefined) {
    const title = text.replace(/\n.*/s, "").slice(0, LIMITS.title).toWellFormed();
    const refile = () =>
      fileIssue(room, { ...UNPLANNED, title, description: text })
        .save.stored()
        .then(discard);
    remedies.push(["File as a new issue", refile]);
  }
  if (text) remedies.push(["Copy text", () => navigator.clipboard.writeText(text)]);
  if (file) remedies.push([`Download ${file.name}`, () => download(room, file)]);
  return [...remedies, ["Discard", discard]];
}

function RefusalView({ refusal, onLeave }: { refusal: Refusal; onLeave(): void }) {
  const [problem, setProblem] = useState<string>();
  const run = (remedy: () => unknown) =>
    Promise.resolve()
      .then(remedy)
      .catch((error) => setProblem(`That has not worked: ${messageOf(error)}`));
  return (
    <li className="refusal stack">
      <div>
        <h3>You {refusal.did}</h3>
        <p className="problem">{refusal.reason}</p>
      </div>
      {refusal.text && <textarea aria-label="What you wrote" readOnly value={refusal.text} />}
      <p className="problem" role="alert">
        {problem}
      </p>
      <div className="line">
        {useRemedies(refusal, onLeave).map(([name, remedy]) => (
          <button key={name} type="button" className="button" onClick={() => run(remedy)}>
            {name}
          </button>
        ))}
      </div>
    </li>
  );
}

export function Refused({ refusals, onClose }: { refusals: Refusal[]; onClose(): void }) {
  return (
    <Dialog title="Refused changes" onClose={onClose}>
      <ul className="stack">
        {refusals.map((it) => (
          <RefusalView
            key={`${it.project.key} ${it.drafts[0].id}`}
            refusal={it}
            onLeave={onClose}
          />
        ))}
      </ul>
    </Dialog>
  );
}
