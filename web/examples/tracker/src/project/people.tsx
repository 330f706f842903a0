import { useQuery } from "syncline/react";
import { mayPlan, type Person, ROLES } from "../../rules.js";
import { Avatar } from "../controls/avatar";
import { counted } from "../controls/wording";
import { OPEN_STATUSES } from "../issues/search";
import { useProject } from "./context";
import { Guests } from "./guests";

export function People() {
  const { room, me } = useProject();
  const people = useQuery<Person>(room, { keys: "people/*", order: "name" });
  const workloads = useQuery(room, {
    keys: "issues/*/fields",
    where: { status: { in: OPEN_STATUSES } },
    groupBy: "assignee",
    limit: 0,
  });
  const workloadOf = (id: string) => workloads.groups.find((it) => it.value === id)?.count ?? 0;
  return (
    <div className="page">
      <header>
        <h2>People</h2>
      </header>
      <p className="muted">Everyone who has opened this project. Roles come with their sign-in.</p>
      <ul className="rows">
        {people.rows.map(({ value: person }) => (
          <li key={person.id}>
            <Avatar person={person} isDecorative />
            <strong>{person.name}</strong>
            <span className="label">{ROLES[person.role]}</span>
            <span className="spacer" />
            {mayPlan(person) && (
              <span className="muted">{counted(workloadOf(person.id), "open issue")}</span>
            )}
          </li>
        ))}
      </ul>
      {me.role === "admin" && <Guests />}
    </div>
  );
}
