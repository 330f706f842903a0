import { Pencil } from "lucide-react";
import { type ReactNode, useRef } from "react";
import { flushSync } from "react-dom";
import type { Row } from "syncline";
import { useQuery } from "syncline/react";
import { type Comment, keysOf, LIMITS, type Person } from "../../rules.js";
import { Avatar } from "../controls/avatar";
import { submitOnModEnter, submitting } from "../controls/forms";
import { IconButton } from "../controls/icon-button";
import { attempt } from "../controls/toast";
import { Linked, Time } from "../controls/wording";
import { Unsent } from "../issues/marks";
import { useProject } from "../project/context";
import { Remove } from "./remove";
import { StrandedEdits, useUnsentComment, useUnsentEdit } from "./unsent";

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
  const [edit, setEdit] = useUnsentEdit(key);
  const author = joined.author ?? { id: comment.author, name: comment.author };
  const from = edit?.from ?? comment.text;
  const type = (to: string) => setEdit({ from, to });
  const item = useRef<HTMLLIElement>(null);
  const start = () => {
    flushSync(() => type(comment.text));
    item.current?.querySelector("textarea")?.focus();
  };
  const save = (to: string) => {
    actions.reword({ key, from, to });
    setEdit();
  };
  return (
    <li className="comment" ref={item}>
      <div className="line">
        <Avatar person={author} isDecorative />
        <strong>{author.name}</strong>
        <Time at={comment.at} />
        <Unsent prefix={key} />
        <span className="spacer" />
        {comment.author === me.id && !edit && (
          <IconButton icon={Pencil} label="Edit comment" onClick={start} />
        )}
        <Remove cell={key} item={comment} name="the comment" />
      </div>
      {edit === undefined ? (
        <p>
          <Linked text={comment.text} />
        </p>
      ) : (
        <Composer label="Your comment" text={edit.to} onChange={type} onSubmit={save}>
          <button type="button" className="button" onClick={() => setEdit()}>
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
      <StrandedEdits issueId={issueId} />
      <Composer label="Write a comment" text={text} onChange={setText} onSubmit={send}>
        <button type="submit" className="button primary" disabled={!text.trim()}>
          Comment
        </button>
      </Composer>
    </>
  );
}
