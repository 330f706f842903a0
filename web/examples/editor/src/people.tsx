import type { Presence, Room } from "syncline";
import { usePresence } from "syncline/react";

/** The presence field from which the editor takes a caret's name and colour. */
export type User = { name: string; color: string };

const CAST: [User, ...User[]] = [
  { name: "Ada", color: "#4f46e5" },
  { name: "Grace", color: "#be185d" },
  { name: "Edsger", color: "#0f766e" },
  { name: "Barbara", color: "#b45309" },
];

export function userNamed(name: string | null): User {
  if (!name) return CAST[0];
  return CAST.find((user) => user.name === name) ?? { name, color: "#475569" };
}

/** Another peer's presence can be any JSON. */
function namesOf(others: readonly Presence<{ user?: { name?: unknown } } | null>[]): string[] {
  return others.map(({ state, principal }) => {
    const name = state?.user?.name;
    return typeof name === "string" && name !== "" ? name : principal;
  });
}

export function People({ room, user }: { room: Room; user: User }) {
  // With a selector, this does not render each time that somebody's caret moves.
  const names = [...new Set([user.name, ...usePresence(room, namesOf)])];
  const absent = CAST.find(({ name }) => !names.includes(name));
  return (
    <section>
      <h2>Here now</h2>
      <ul id="people">
        {names.map((name) => (
          <li key={name}>
            <span className="avatar" style={{ backgroundColor: userNamed(name).color }} aria-hidden>
              {[...name][0]}
            </span>
            <strong>{name}</strong>
            {name === user.name && <small>you</small>}
          </li>
        ))}
      </ul>
      {absent && (
        <a className="button" href={`?user=${absent.name}`} target="_blank" rel="noreferrer">
          Join as {absent.name} in a new tab
        </a>
      )}
    </section>
  );
}
