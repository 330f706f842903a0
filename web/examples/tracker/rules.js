// @ts-check
// The tracker's data, and who may do what to it. The hub decides every save by this file, whoever
// sends it and however. The app imports it too: to show a change at once, and to offer only what
// the hub will take.

import { Conflict } from "syncline/rules";

/** @import { BlobRef, Rights } from "syncline" */
/** @import { Claims, Review, RightsOf, Setting, Transaction, Unique, Who } from "syncline/rules" */

// What there is

export const STATUSES = {
  backlog: "Backlog",
  todo: "To do",
  doing: "In progress",
  review: "In review",
  done: "Done",
  canceled: "Canceled",
};
export const PRIORITIES = ["No priority", "Low", "Medium", "High", "Urgent"];
export const LABELS = ["bug", "feature", "design", "docs", "chore"];
export const ROLES = { admin: "Admin", member: "Member", guest: "Guest" };
export const LIMITS = { name: 60, title: 200, text: 20_000, fileBytes: 25 << 20 };

/** @typedef {keyof typeof STATUSES} Status */
/** @typedef {keyof typeof ROLES} Role */
/** @typedef {{ id: string, name: string, role: Role }} Person */
/** @typedef {{ author: string, at: number }} Signed */
/** @typedef {Signed & { text: string }} Comment */
/** @typedef {Signed & { name: string, type: string, content: BlobRef }} Attachment */

/**
 * @typedef {object} Fields What people change about an issue.
 * @property {Status} status
 * @property {number} rank Its place in a column of the board, with the lowest at the top.
 * @property {number} priority An index of `PRIORITIES`.
 * @property {string | null} assignee
 * @property {string[]} labels
 * @property {string} title
 */

/** @typedef {Fields & Signed & { id: string, number: number | null }} Issue */
/** @typedef {Omit<Fields, "rank"> & { id: string, description: string }} Filing */
/** @typedef {{ id: string, to: Partial<Fields>, from?: Partial<Fields> }} Change */
/** @typedef {{ key: string, to: string, from: string }} Rewording Of a comment. */

// Where it is. Each project is a room, so that a guest can be let into one alone.

export const PROJECTS = "projects/";
export const PROJECT_KEY = /^[A-Z][A-Z0-9]{1,5}$/;

/** Ids are random, and short, since a query reads short keys faster. */
export const ID_LENGTH = 9;

/** All of an issue is under one prefix, which gives it a history and a save state of its own. */
export function keysOf(/** @type {string} */ issueId) {
  const all = `issues/${issueId}/`;
  return {
    all,
    fields: `${all}fields`,
    description: `${all}description`,
    comments: `${all}comments/`,
    files: `${all}files/`,
  };
}

/** The issue that a key belongs to, and which part of it that is. */
export function placeOf(/** @type {string} */ key) {
  const [, issueId, whole, list] =
    /^issues\/([\w-]{1,40})\/(?:(fields|description)|(comments|files)\/[\w-]{1,40})$/.exec(key) ??
    [];
  const part = /** @type {"fields" | "description" | "comments" | "files"} */ (whole ?? list);
  return issueId === undefined ? undefined : { issueId, part };
}

/** A blob's name ends in its size. */
export const sizeOf = (/** @type {BlobRef} */ { blob }) => Number(blob.split("-")[1]);

// Who may read and write

/** A subject may have any characters, and an id is part of a key. */
export const idOf = (/** @type {string} */ subject) => encodeURIComponent(subject);

/** @returns {Role} Whoever signs in without a role is a guest. */
function roleOf(/** @type {Claims} */ { role }) {
  return role === "admin" || role === "member" ? role : "guest";
}

/** @returns {Person} */
export function personOf(/** @type {Who} */ { subject, claims }) {
  const name = String(claims.name || subject);
  return { id: idOf(subject), name: [...name].slice(0, 30).join(""), role: roleOf(claims) };
}

/**
 * The rights of a member, and those that an invitation gives a guest. They go by key, since whoever
 * may write a whole room may also claim it, and then delete it.
 * @returns {Rights}
 */
export function rightsToWorkIn(/** @type {string} */ rooms) {
  const prefixes = ["issues/", "people/", "lastNumber"];
  return { read: [rooms], write_keys: prefixes.map((prefix) => [rooms, prefix]) };
}

/** @type {RightsOf} */
export function rights(claims) {
  const all = `${PROJECTS}*`;
  return { admin: { own: [all] }, member: rightsToWorkIn(all), guest: {} }[roleOf(claims)];
}

// The workflow

/** @type {Record<Status, Status[]>} Where an issue may go from each status. Undo needs each move to have its reverse. */
export const WORKFLOW = {
  backlog: ["todo", "doing", "canceled"],
  todo: ["backlog", "doing", "canceled"],
  doing: ["backlog", "todo", "review", "canceled"],
  review: ["doing", "done", "canceled"],
  done: ["review"],
  canceled: ["backlog", "todo", "doing", "review"],
};

/** @type {Status[]} */
export const FIRST_STATUSES = ["backlog", "todo", "doing"];

/** How a guest's issue starts. */
export const UNPLANNED = /** @satisfies {Partial<Fields>} */ ({
  status: /** @type {Status} */ ("backlog"),
  priority: 0,
  assignee: null,
  labels: [],
});

/** @type {(person: Person) => boolean} */
export const mayPlan = (person) => person.role !== "guest";

/** @type {(person: Person, issue: Issue) => boolean} */
export const mayReword = (person, issue) => mayPlan(person) || issue.author === person.id;

/** @type {(person: Person, item: Signed) => boolean} */
export const mayRemove = (person, item) => person.role === "admin" || item.author === person.id;

/** @type {(one: unknown, other: unknown) => boolean} */
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** @type {<T extends object>(base: T, values: Partial<T>) => (keyof T)[]} */
export const differing = (base, values) =>
  /** @type {(keyof typeof base)[]} */ (Object.keys(values)).filter(
    (field) => !isSame(base[field], values[field]),
  );

/**
 * Why someone may not give an issue these values, if they may not.
 * @type {(person: Person, issue: Issue, to: Partial<Issue>) => string | undefined}
 */
export function objection(person, issue, to) {
  for (const field of differing(issue, to)) {
    if (["id", "number", "author", "at"].includes(field)) {
      return "An issue keeps its number, its author and its date.";
    }
    if (field === "title" ? !mayReword(person, issue) : !mayPlan(person)) {
      return "Guests can reword their own issues. The rest is up to the team.";
    }
  }
  const next = WORKFLOW[issue.status];
  if (!to.status || to.status === issue.status || next.includes(to.status)) return undefined;
  const [here, there] = [STATUSES[issue.status], STATUSES[to.status]];
  const ways = next.map((status) => STATUSES[status]).join(", ");
  return `An issue cannot go from ${here} to ${there}. It can go to: ${ways}.`;
}

// What the hub does for a caller

const DELETED = "The issue has been deleted.";

export const mutators = {
  /** @type {(tx: Transaction, filing: Filing, who: Who, setting: Setting) => number | null} */
  file(tx, { id, title, description, status, priority, assignee, labels }, who, setting) {
    const keys = keysOf(id);
    demand(!tx.get(keys.fields), "The issue has been filed already.");
    const fits = typeof description === "string" && description.length <= LIMITS.text;
    demand(fits, `A description starts as a text of up to ${LIMITS.text} characters.`);
    const next = Number(tx.get("lastNumber") ?? 0) + 1;
    // Any number that a device guessed might go to someone else's issue.
    const number = setting.isPrediction ? null : next;
    const signed = { author: idOf(who.subject), at: Math.floor(setting.now) };
    const fields = { status, rank: -next, priority, assignee, labels, title };
    tx.put("lastNumber", next);
    tx.put(keys.fields, { ...fields, number, id, ...signed });
    tx.richText(keys.description).insert(0, `${description}\n`);
    return number;
  },

  /**
   * Sets some fields and keeps the others, so that two people's changes to one issue both stand.
   * With `from`, it overwrites nothing but those values, and adds or removes only the labels that differ.
   * @type {(tx: Transaction, change: Change) => void}
   */
  change(tx, { id, to, from = {} }) {
    const issue = /** @type {Issue | undefined} */ (tx.get(keysOf(id).fields));
    if (!issue) throw new Conflict(DELETED);
    const [wanted, { labels: seen, ...replaced }] = [{ ...issue, ...to }, from];
    const contested = differing(issue, replaced).find((it) => !isSame(issue[it], wanted[it]));
    if (contested) throw new Conflict(`Someone else has changed the ${contested} meanwhile.`);
    if (seen) {
      const { labels } = wanted;
      const isToggled = (/** @type {string} */ it) => labels.includes(it) !== seen.includes(it);
      wanted.labels = LABELS.filter((it) => (isToggled(it) ? labels : issue.labels).includes(it));
    }
    if (differing(issue, wanted).length > 0) tx.put(keysOf(id).fields, wanted);
  },

  /**
   * Replaces a comment's text, unless that is no longer the one that its author has edited.
   * @type {(tx: Transaction, rewording: Rewording) => void}
   */
  reword(tx, { key, to, from }) {
    demand(placeOf(key)?.part === "comments", "That is no comment.");
    const comment = /** @type {Comment | undefined} */ (tx.get(key));
    if (!comment) throw new Conflict("The comment has been deleted.");
    if (comment.text === to) return;
    if (comment.text !== from) throw new Conflict("The comment has been edited elsewhere.");
    tx.put(key, { ...comment, text: to });
  },

  /** @type {(tx: Transaction, id: string) => void} */
  remove(tx, id) {
    tx.deletePrefix(keysOf(id).all);
  },
};

// What the hub checks of every save, be it a call, a plain edit or a return to an earlier version

/** @type {Unique[]} */
export const unique = [{ keys: "issues/*/fields", field: "number" }];

export function validate(/** @type {Review} */ save) {
  const person = personOf(save.who);
  demand(save.after("project"), "There is no such project.");
  for (const key of save.keys) {
    const place = placeOf(key);
    // A cell of another kind can read the same, and then take none of the app's edits.
    const kind = place?.part === "description" ? "rich_text" : "value";
    demand((save.kindAfter(key) ?? kind) === kind, `"${key}" must be of the kind ${kind}.`);
    if (!place) checkProject(save, person, key);
    else if (place.part === "fields") checkIssue(save, person, place.issueId);
    else checkPart(save, person, key, place);
  }
}

/** @type {(save: Review, person: Person, key: string) => void} */
function checkProject(save, person, key) {
  if (key === "project") {
    demand(person.role === "admin", "Only an admin can set up a project.");
    demand(PROJECT_KEY.test(save.room.slice(PROJECTS.length)), "That is no project's key.");
    checkShape("project", save.after(key));
  } else if (key === "lastNumber") {
    demand(save.mutator === "file" || person.role === "admin", "Only the hub numbers issues.");
    const [before, after] = [Number(save.before(key) ?? 0), save.after(key)];
    demand(Number.isSafeInteger(after) && Number(after) > before, "Numbers only go up.");
  } else {
    demand(key === `people/${person.id}`, `You cannot write "${key}".`);
    checkShape("person", save.after(key));
    const isTrue = differing(/** @type {Person} */ (save.after(key)), person).length === 0;
    demand(isTrue, "Your name and your role are those that you have signed in with.");
  }
}

/** @type {(save: Review, person: Person, id: string) => void} */
function checkIssue(save, person, id) {
  const [before, after] = issueAround(save, id);
  if (after === undefined) {
    return demand(person.role === "admin", "Only an admin can delete an issue.");
  }
  checkShape("issue", after);
  demand(after.id === id, "An issue's id is that in its key.");
  if (after.assignee !== null && after.assignee !== before?.assignee) {
    const assignee = /** @type {Person | undefined} */ (save.after(`people/${after.assignee}`));
    demand(assignee && mayPlan(assignee), "An issue can only be assigned to someone on the team.");
  }
  if (before) {
    const reason = objection(person, before, after);
    demand(!reason, reason);
    demand(mayReword(person, before), "Guests can only change their own issues.");
  } else if (save.mutator === "file") {
    demand(FIRST_STATUSES.includes(after.status), `No issue starts as ${STATUSES[after.status]}.`);
    const isUnplanned = differing(after, UNPLANNED).length === 0;
    demand(mayPlan(person) || isUnplanned, "A guest's issue starts in the backlog, unplanned.");
  } else {
    // An admin may import issues, or restore one that was deleted.
    demand(person.role === "admin", "Only the hub numbers issues.");
    demand(Number(after.number) <= Number(save.after("lastNumber")), "Raise lastNumber as well.");
  }
}

/** @type {(save: Review, person: Person, key: string, place: { issueId: string, part: string }) => void} */
function checkPart(save, person, key, { issueId, part }) {
  const [issueBefore, issue] = issueAround(save, issueId);
  if (!issue) {
    if (issueBefore && save.after(key) === undefined) return;
    throw new Conflict(DELETED);
  }
  if (part === "description") {
    return demand(mayReword(person, issue), "Guests can only describe their own issues.");
  }
  const [before, after] = /** @type {(Signed | undefined)[]} */ ([
    save.before(key),
    save.after(key),
  ]);
  if (after === undefined) {
    return demand(!before || mayRemove(person, before), "That is someone else's to remove.");
  }
  checkShape(part === "comments" ? "comment" : "file", after);
  const isRestored = !issueBefore && person.role === "admin";
  const isOwn = after.author === person.id && (before ?? after).author === person.id;
  demand(isOwn || isRestored, "You can only write in your own name.");
}

/** @type {(save: Review, id: string) => [before: Issue | undefined, after: Issue | undefined]} */
function issueAround(save, id) {
  return [save.before(keysOf(id).fields), save.after(keysOf(id).fields)];
}

// The shapes of the cells, on which every device then relies

/** @typedef {(value: any) => boolean} Test */

/** @type {(most: number) => Test} */
const isText = (most) => (it) => typeof it === "string" && it.trim() !== "" && it.length <= most;
const isId = isText(1000);
/** @type {Record<string, Test>} */
const SIGNED = { author: isId, at: (it) => Number.isInteger(it) && it >= 0 && it < 1e15 };

/** @satisfies {Record<string, Record<string, Test>>} */
const SHAPES = {
  project: { name: isText(LIMITS.name) },
  person: { id: isId, name: isText(LIMITS.name), role: isId },
  issue: {
    ...SIGNED,
    id: isId,
    number: (it) => Number.isSafeInteger(it) && it > 0,
    title: isText(LIMITS.title),
    status: (it) => Object.keys(STATUSES).includes(it),
    rank: (it) => Number.isFinite(it) && Math.abs(it) < 1e15,
    priority: (it) => Number.isInteger(it) && it in PRIORITIES,
    assignee: (it) => it === null || isId(it),
    labels: (it) =>
      isSame(
        it,
        LABELS.filter((label) => Array.isArray(it) && it.includes(label)),
      ),
  },
  comment: { ...SIGNED, text: isText(LIMITS.text) },
  file: {
    ...SIGNED,
    name: isText(255),
    type: (it) => typeof it === "string" && it.length <= 255,
    content: (it) =>
      typeof it?.blob === "string" &&
      /^[\da-f]{64}-\d+$/.test(it.blob) &&
      sizeOf(it) <= LIMITS.fileBytes,
  },
};

/** @type {(what: keyof typeof SHAPES, cell: any) => void} */
function checkShape(what, cell) {
  for (const [field, isValid] of Object.entries(SHAPES[what])) {
    if (!isValid(cell?.[field]))
      throw new Error(`The ${what}'s "${field}" is missing or not valid.`);
  }
  const extra = Object.keys(cell).find((field) => !Object.hasOwn(SHAPES[what], field));
  if (extra !== undefined) throw new Error(`The ${what} cannot have "${extra}".`);
}

/** @type {(condition: unknown, reason?: string) => void} */
function demand(condition, reason) {
  if (!condition) throw new Error(reason);
}
