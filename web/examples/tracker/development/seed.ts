// Writes the projects that a hub lacks. Each account does its own part, under the hub's rules.

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { decodeJwt } from "jose";
import { nanoid } from "nanoid";
import { Client, type Room, type Save } from "syncline";
import {
  ID_LENGTH,
  keysOf,
  PROJECTS,
  personOf,
  rightsToWorkIn,
  type Status,
  UNPLANNED,
} from "../rules.js";
import type { Accounts, Subject } from "./accounts";
import { generateIssue } from "./generate";
import { SAMPLE, type SampleIssue, type SampleProject } from "./sample";

const TEAM: Subject[] = ["admin", "member", "reviewer"];
const LARGE: SampleProject = { key: "BIG", name: "Large project", guests: [], issues: [] };
const ISSUES_PER_SAVE = 100;

/** The way through the workflow to each status that no issue starts in. */
const ROUTES: Partial<Record<Status, Status[]>> = {
  review: ["doing", "review"],
  done: ["doing", "review", "done"],
  canceled: ["backlog", "canceled"],
};

type Rooms = (subject: Subject) => Promise<Room>;

async function accepted(save: Save): Promise<void> {
  const outcome = await save.outcome();
  if (outcome.status === "accepted") return;
  throw new Error(`The hub has refused the sample data: ${outcome.draft.reason.detail}`);
}

async function addIssue(roomOf: Rooms, sample: SampleIssue): Promise<void> {
  const { author = "admin", comments = [], assignee = null, description = "", ...fields } = sample;
  const [status, ...moves] = ROUTES[sample.status] ?? [sample.status];
  const id = nanoid(ID_LENGTH);
  const filing = { ...UNPLANNED, ...fields, id, status, assignee, description };
  await accepted((await roomOf(author)).call("file", filing));
  for (const status of moves) {
    await accepted((await roomOf(assignee ?? author)).call("change", { id, to: { status } }));
  }
  for (const [author, text] of comments) {
    const key = keysOf(id).comments + nanoid(ID_LENGTH);
    const room = await roomOf(author);
    await accepted(room.edit((tx) => tx.put(key, { author, at: Date.now(), text })));
  }
}

async function importIssues(room: Room, count: number): Promise<void> {
  await room.sync();
  const existing = room.get<number>("lastNumber") ?? 0;
  if (existing < count) console.log(`Writing ${count - existing} issues…`);
  const saves: Save[] = [];
  for (let first = existing + 1; first <= count; first += ISSUES_PER_SAVE) {
    const last = Math.min(first + ISSUES_PER_SAVE - 1, count);
    const message = `imported issues ${first} to ${last}`;
    const save = room.edit(
      (tx) => {
        for (let number = first; number <= last; number++) generateIssue(tx, number);
        tx.put("lastNumber", last);
      },
      { message },
    );
    saves.push(save);
  }
  await Promise.all(saves.map(accepted));
}

/** With `issues`, there is also a project that is filled up to so many. */
export async function seed(hub: string, accounts: Accounts, issues: number): Promise<void> {
  const stores = await mkdtemp(join(tmpdir(), "tracker-seed-"));
  const clients = new Map<Subject, Client>();
  const clientOf = async (subject: Subject) => {
    const options = { hub, store: join(stores, subject), token: accounts[subject].token };
    const client = clients.get(subject) ?? (await Client.open(options));
    clients.set(subject, client);
    return client;
  };

  try {
    const admin = await clientOf("admin");
    const existing = await admin.rooms(PROJECTS);
    for (const project of issues > 0 ? [...SAMPLE, LARGE] : SAMPLE) {
      const name = PROJECTS + project.key;
      if (existing.includes(name)) continue;
      const roomOf: Rooms = async (subject) => (await clientOf(subject)).room(name);
      await accepted(
        (await roomOf("admin")).edit((tx) => tx.put("project", { name: project.name })),
      );
      for (const guest of project.guests) {
        const { code } = await admin.admissions.invite(rightsToWorkIn(name));
        await (await clientOf(guest)).admissions.redeem(code);
      }
      for (const subject of [...TEAM, ...project.guests]) {
        const person = personOf({ subject, claims: decodeJwt(accounts[subject].token) });
        await accepted((await roomOf(subject)).edit((tx) => tx.put(`people/${person.id}`, person)));
      }
      for (const issue of project.issues) await addIssue(roomOf, issue);
      for (const client of clients.values()) await client.release(name);
    }
    if (issues > 0) await importIssues(await admin.room(PROJECTS + LARGE.key), issues);
  } finally {
    await Promise.all([...clients.values()].map((client) => client.close()));
    await rm(stores, { recursive: true });
  }
}
