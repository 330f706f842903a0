// Who has done what. It is the hub's own history of the room, so the app records none of it.

import "./history.css";

import { type ReactNode, useState } from "react";
import type { ActivityEntry } from "syncline";
import { useActivity, useCell } from "syncline/react";
import { type Issue, idOf, keysOf, placeOf } from "../../rules.js";
import { attempt } from "../controls/toast";
import { Time } from "../controls/wording";
import { nameOf } from "../issues/marks";
import { openIssue } from "../project/address";
import { useProject } from "../project/context";
import { PersonAvatar, PersonName } from "../project/person";
import { describeEntry, isAboutSeveral, mainChangeOf } from "./sentences";
import { Version } from "./version";

const PAGE_ENTRIES = 30;
const MOST_ENTRIES = 990;

function Feed({ prefix, children }: { prefix: string; children(entry: ActivityEntry): ReactNode }) {
  const { room } = useProject();
  const [limit, setLimit] = useState(PAGE_ENTRIES);
  const { entries, next, isLoading, isOffline, error } = useActivity(room, { prefix, limit });
  return (
    <>
      {isOffline && (
        <p className="callout">
          History is on the hub, which is out of reach.
          {!error && " This is what was last seen of it."}
        </p>
      )}
      {error && !isOffline && <p className="problem">{error.message}</p>}
      <ol className="feed" aria-label="Activity" aria-busy={isLoading}>
        {entries.map((entry) => (
          <li key={entry.firstEpoch}>{children(entry)}</li>
        ))}
      </ol>
      {next && limit < MOST_ENTRIES && (
        <button type="button" className="button" onClick={() => setLimit(limit + PAGE_ENTRIES)}>
          Show earlier
        </button>
      )}
    </>
  );
}

function Entry({
  entry,
  name,
  children,
}: {
  entry: ActivityEntry;
  name: string;
  children?: ReactNode;
}) {
  const { room } = useProject();
  const author = idOf(entry.author);
  return (
    <>
      <PersonAvatar room={room} id={author} />
      <p>
        <PersonName room={room} id={author} /> {describeEntry(room, entry, name)}{" "}
        <Time at={entry.time} />
        {children}
      </p>
    </>
  );
}

function ProjectEntry({ entry }: { entry: ActivityEntry }) {
  const { key, room, me } = useProject();
  const change = mainChangeOf(entry);
  const place = change && !isAboutSeveral(entry) ? placeOf(change.key) : undefined;
  const keys = keysOf(place?.issueId ?? "");
  const issue = useCell<Issue>(room, keys.fields);
  const past =
    place?.part === "fields" ? ((change?.after ?? change?.before) as Issue | undefined) : undefined;
  const known = issue ?? past;
  const mayRestore = past && change?.isDeleted && !issue && me.role === "admin";
  const restore = () => room.history.revert(keys.all, entry.firstEpoch - 1);
  return (
    <>
      <Entry entry={entry} name={known ? nameOf(key, known) : "a deleted issue"}>
        {known && (
          <button
            type="button"
            className="subject"
            disabled={!issue}
            onClick={() => openIssue(known.id)}
          >
            {known.title}
          </button>
        )}
      </Entry>
      {mayRestore && (
        <button type="button" className="button" onClick={() => attempt(restore)}>
          Restore
        </button>
      )}
    </>
  );
}

export function ProjectActivity() {
  return (
    <div className="page">
      <header>
        <h2>Activity</h2>
      </header>
      <Feed prefix="">{(entry) => <ProjectEntry entry={entry} />}</Feed>
    </div>
  );
}

export function IssueActivity({ issue }: { issue: Issue }) {
  const [viewed, setViewed] = useState<ActivityEntry>();
  const keys = keysOf(issue.id);
  const isVersion = ({ changes }: ActivityEntry) =>
    changes.some(
      ({ key, isDeleted }) => !isDeleted && [keys.fields, keys.description].includes(key),
    );
  return (
    <>
      <Feed prefix={keys.all}>
        {(entry) => (
          <>
            <Entry entry={entry} name="this issue" />
            {isVersion(entry) && (
              <button type="button" className="button" onClick={() => setViewed(entry)}>
                View
              </button>
            )}
          </>
        )}
      </Feed>
      {viewed && <Version issue={issue} entry={viewed} onClose={() => setViewed(undefined)} />}
    </>
  );
}
