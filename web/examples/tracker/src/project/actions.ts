// What the app writes to a project. Each is shown at once and stored on the device, online or not.

import { nanoid } from "nanoid";
import type { Room, Save, UndoManager } from "syncline";
import {
  type Attachment,
  type Change,
  type Comment,
  differing,
  type Fields,
  type Filing,
  ID_LENGTH,
  type Issue,
  keysOf,
  LIMITS,
  objection,
  type Person,
  type Rewording,
  type Signed,
} from "../../rules.js";
import { attempt, notify } from "../controls/toast";
import { describeChange } from "../history/sentences";
import { nameOf } from "../issues/marks";

export function fileIssue(room: Room, issue: Omit<Filing, "id">): { id: string; save: Save } {
  const id = nanoid(ID_LENGTH);
  return { id, save: room.call("file", { ...issue, id } satisfies Filing) };
}

const signatureOf = (me: Person): Signed => ({ author: me.id, at: Date.now() });

export function newComment(me: Person, issueId: string, text: string): [key: string, Comment] {
  return [keysOf(issueId).comments + nanoid(ID_LENGTH), { ...signatureOf(me), text }];
}

export class Actions {
  readonly #history: UndoManager;
  readonly #key: string;
  readonly #room: Room;
  readonly #me: Person;

  constructor(key: string, room: Room, me: Person) {
    this.#key = key;
    this.#room = room;
    this.#me = me;
    this.#history = room.undoManager({ mutators: ["change", "reword"] });
  }

  readonly undo = () =>
    attempt(async () => {
      const undone = this.#history.undo();
      if (!undone) return notify({ text: "There is nothing to undo." });
      const text = `Undone: ${undone.label ?? "a change"}`;
      notify({ text, action: { name: "Redo", run: this.redo } });
      await this.#yieldIfOvertaken(undone.save, "Not undone.");
    });

  readonly redo = () =>
    attempt(async () => {
      const redone = this.#history.redo();
      if (!redone) return notify({ text: "There is nothing to redo." });
      this.#announce(redone.label ?? "Redone");
      await this.#yieldIfOvertaken(redone.save, "Not redone.");
    });

  /** An undo or a redo has no new work in it, so one that meets a later change is dropped. */
  async #yieldIfOvertaken(save: Save, text: string): Promise<void> {
    const outcome = await save.outcome();
    if (outcome.status !== "returned" || outcome.draft.reason.code !== "contested") return;
    await this.#room.discardDraft(outcome.draft.id);
    notify({ text: `${text} ${outcome.draft.reason.detail}`, isProblem: true });
  }

  #announce(name: string): void {
    notify({ text: name, action: { name: "Undo", run: this.undo } });
  }

  /** The hub hands the change back if someone else has replaced the same values, or those of `seen`. */
  change(issue: Issue, to: Partial<Fields>, seen?: Partial<Fields>): void {
    const fields = differing<Fields>(issue, to);
    if (fields.length === 0) return;
    const before = Object.fromEntries(fields.map((field) => [field, issue[field]]));
    const after = Object.fromEntries(fields.map((field) => [field, to[field]]));
    const name = nameOf(this.#key, issue);
    const words = describeChange(this.#room, issue, { ...issue, ...to }, name);
    // What the hub is sure to refuse is not sent at all.
    const reason = objection(this.#me, issue, after);
    if (reason) throw new Error(reason);
    // Two people who put an issue in different places have nothing to settle.
    const call = (to: Partial<Fields>, { rank: _, ...from }: Partial<Fields>): Change => ({
      id: issue.id,
      to,
      from,
    });
    const label = words.charAt(0).toUpperCase() + words.slice(1);
    const undo = ["change", call(before, after)] as const;
    this.#room.call("change", call(after, { ...before, ...seen }), { label, undo });
    this.#announce(label);
  }

  remove(issue: Issue): void {
    this.#room.call("remove", issue.id);
  }

  comment(issueId: string, text: string): void {
    this.replace("Commented", ...newComment(this.#me, issueId, text));
  }

  /** The hub hands the edit back if the comment has been edited on another device, or removed. */
  reword({ key, to, from }: Rewording): void {
    if (to === from) return;
    const label = "Edited the comment";
    const undo = ["reword", { key, to: from, from: to } satisfies Rewording] as const;
    this.#room.call("reword", { key, to, from } satisfies Rewording, { label, undo });
    this.#announce(label);
  }

  async attach(issueId: string, file: File): Promise<void> {
    if (file.size > LIMITS.fileBytes) {
      throw new Error(`${file.name} is larger than ${LIMITS.fileBytes >> 20} MB.`);
    }
    const content = await this.#room.blobs.add(file);
    const attachment: Attachment = {
      ...signatureOf(this.#me),
      name: file.name,
      type: file.type,
      content,
    };
    this.replace(`Attached ${file.name}`, keysOf(issueId).files + nanoid(ID_LENGTH), attachment);
  }

  /** Adds a comment or an attachment, or with `undefined` removes it. */
  replace(label: string, key: string, after: Comment | Attachment | undefined): void {
    // Nobody can write in another's name, and so nobody can bring back what another has written.
    const isOwn = (after ?? this.#room.get<Signed>(key))?.author === this.#me.id;
    if (isOwn) this.#history.cover(key);
    this.#room.edit((tx) => (after ? tx.put(key, after) : tx.delete(key)), { label });
    if (isOwn) this.#announce(label);
  }
}
