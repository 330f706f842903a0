import { Pencil } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Row } from "syncline";
import { useQuery } from "syncline/react";
import { type Comment, keysOf, LIMITS, type Person } from "../../rules.js";
import { Avatar } from "../controls/avatar";
import { submitOnModEnter, submitting, useUnsentText } from "../controls/forms";
import { IconButton } from "../controls/icon-button";
import { attempt } from "../controls/toast";
import { Time } from "../controls/wording";
import { Unsent } from "../issues/marks";
import { useProject } from "../project/context";
import { Remove } from "./remove";

interface ComposerProps {
  label: string;
  text: string;
  onChange(text: string): void;
  onSubmit(text: string): void;
  children: ReactNode;
}

function Composer({ label, text, onChange, onSubmit, children }: ComposerProps) {
  const submit = submitting(() => text.trim() && attempt(() => onSubmit(text.trim())));
  return (
    <form className="stack" onSubmit={submit} onKeyDown={submitOnModEnter}>
      <textarea
        aria-label={label}
        placeholder={`${label}…`}
        maxLength={LIMITS.text}
        value={text}
        onChange={({ target }) => onChange(target.value)}
      />
      <footer>{children}</footer>
    </form>
  );
}

function CommentView({
  row: { key, value: comment, joined },
}: {
  row: Row<Comment, { author: Person }>;
}) {
  const { me, actions } = useProject();
  const [edited, setEdited] = useState<string>();
  const author = joined.author ?? { id: comment.author, name: comment.author };
  const save = (text: string) => {
    actions.replace("Edited the comment", key, { ...comment, text });
    setEdited(undefined);
  };
  return (
    <li className="comment">
      <div className="line">
        <Avatar person={author} isDecorative />
        <strong>{author.name}</strong>
        <Time at={comment.at} />
        <Unsent prefix={key} />
        <span className="spacer" />
        {comment.author === me.id && (
          <IconButton icon={Pencil} label="Edit comment" onClick={() => setEdited(comment.text)} />
        )}
        <Remove cell={key} item={comment} name="the comment" />
      </div>
      {edited === undefined ? (
        <p>{comment.text}</p>
      ) : (
        <Composer label="Your comment" text={edited} onChange={setEdited} onSubmit={save}>
          <button type="button" className="button" onClick={() => setEdited(undefined)}>
            Cancel
          </button>
          <button type="submit" className="button primary">
            Save
          </button>
        </Composer>
      )}
    </li>
  );
}

function useUnsentComment(issueId: string) {
  return useUnsentText(`${useProject().me.id}/${issueId}/comment`);
}

export function Comments({ issueId }: { issueId: string }) {
  const { room, actions } = useProject();
  const [text, setText] = useUnsentComment(issueId);
  const { rows } = useQuery<Comment, { author: Person }>(room, {
    keys: `${keysOf(issueId).comments}*`,
    join: { author: "people/*" },
    order: "at",
  });
  const send = (text: string) => {
    actions.comment(issueId, text);
    setText("");
  };
  return (
    <>
      <ol className="stack" aria-label="Comments">
        {rows.map((row) => (
          <CommentView key={row.key} row={row} />
        ))}
      </ol>
      <Composer label="Write a comment" text={text} onChange={setText} onSubmit={send}>
        <button type="submit" className="button primary" disabled={!text.trim()}>
          Comment
        </button>
      </Composer>
    </>
  );
}

/** What someone was writing when the issue was deleted under them. */
export function StrandedComment({ issueId }: { issueId: string }) {
  const [text] = useUnsentComment(issueId);
  if (!text) return null;
  return (
    <label className="field">
      The comment that you were writing
      <textarea readOnly value={text} />
    </label>
  );
}
