// What the app writes to a project. Each is shown at once and stored on the device, online or not.

import { nanoid } from "nanoid";
import type { Room, Save } from "syncline";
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
import { describeChange } from "../history/sentences";
import { nameOf } from "../issues/marks";
import { UndoStack } from "./undo";

export function fileIssue(room: Room, issue: Omit<Filing, "id">): { id: string; save: Save } {
  const id = nanoid(ID_LENGTH);
  return { id, save: room.call("file", { ...issue, id } satisfies Filing) };
}

const signatureOf = (me: Person): Signed => ({ author: me.id, at: Date.now() });

export function newComment(me: Person, issueId: string, text: string): [key: string, Comment] {
  return [keysOf(issueId).comments + nanoid(ID_LENGTH), { ...signatureOf(me), text }];
}

export class Actions {
  readonly steps = new UndoStack();
  readonly #key: string;
  readonly #room: Room;
  readonly #me: Person;

  constructor(key: string, room: Room, me: Person) {
    this.#key = key;
    this.#room = room;
    this.#me = me;
  }

  /** With `from`, the hub hands the change back if someone else has replaced those values. */
  change(issue: Issue, to: Partial<Fields>, from?: Partial<Fields>): void {
    const fields = differing<Fields>(issue, to);
    if (fields.length === 0) return;
    const before = Object.fromEntries(fields.map((field) => [field, issue[field]]));
    const after = Object.fromEntries(fields.map((field) => [field, to[field]]));
    const name = nameOf(this.#key, issue);
    const words = describeChange(this.#room, issue, { ...issue, ...to }, name);
    this.steps.run({
      name: words.charAt(0).toUpperCase() + words.slice(1),
      run: () => this.#send({ id: issue.id, to: after, from }),
      // An undo must not take back what someone else has done since.
      reverse: () => this.#send({ id: issue.id, to: before, from: after }),
    });
  }

  /** What the hub is sure to refuse is not sent at all. */
  #send(change: Change): void {
    const issue = this.#room.get<Issue>(keysOf(change.id).fields);
    const reason = issue && objection(this.#me, issue, change.to);
    if (reason) throw new Error(reason);
    this.#room.call("change", change);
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
    this.steps.run({
      name: "Edited the comment",
      run: () => this.#room.call("reword", { key, to, from } satisfies Rewording),
      reverse: () => this.#room.call("reword", { key, to: from, from: to } satisfies Rewording),
    });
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
  replace(name: string, key: string, after: Comment | Attachment | undefined): void {
    const before = this.#room.get(key);
    const write = (value: unknown) =>
      this.#room.edit((tx) => (value === undefined ? tx.delete(key) : tx.put(key, value)));
    const step = { name, run: () => write(after), reverse: () => write(before) };
    // Nobody can write in another's name, and so nobody can bring back what another has written.
    const isOwn = (after ?? (before as Signed | undefined))?.author === this.#me.id;
    if (isOwn) this.steps.run(step);
    else step.run();
  }
}
