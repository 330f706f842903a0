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
    attempt(() => {
      const undone = this.#history.undo();
      if (!undone) return notify({ text: "There is nothing to undo." });
      notify({
        text: `Undone: ${undone.label ?? "a change"}`,
        action: { name: "Redo", run: this.redo },
      });
    });

  readonly redo = () =>
    attempt(() => {
      const redone = this.#history.redo();
      if (!redone) return notify({ text: "There is nothing to redo." });
      this.#announce(redone.label ?? "Redone");
    });

  #announce(name: string): void {
    notify({ text: name, action: { name: "Undo", run: this.undo } });
  }

  /** With `from`, the hub hands the change back if someone else has replaced those values. */
  change(issue: Issue, to: Partial<Fields>, from?: Partial<Fields>): void {
    const fields = differing<Fields>(issue, to);
    if (fields.length === 0) return;
    const before = Object.fromEntries(fields.map((field) => [field, issue[field]]));
    const after = Object.fromEntries(fields.map((field) => [field, to[field]]));
    const name = nameOf(this.#key, issue);
    const words = describeChange(this.#room, issue, { ...issue, ...to }, name);
    // What the hub is sure to refuse is not sent at all.
    const reason = objection(this.#me, issue, after);
    if (reason) throw new Error(reason);
    const change: Change = { id: issue.id, to: after, from };
    const label = words.charAt(0).toUpperCase() + words.slice(1);
    if (objection(this.#me, { ...issue, ...after }, before)) {
      // The workflow has no way back, and so none to the steps before.
      this.#room.call("change", change);
      this.#history.clear();
      notify({ text: label });
    } else {
      // An undo must not take back what someone else has done since.
      const back: Change = { id: issue.id, to: before, from: after };
      this.#room.call("change", change, { label, undo: ["change", back] });
      this.#announce(label);
    }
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
