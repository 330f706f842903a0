// Who else is here now. None of this is stored.

import { useEffect } from "react";
import type { Room } from "syncline";
import { usePresence } from "syncline/react";
import { idOf, type Person } from "../../rules.js";
import { colorOf } from "../controls/avatar";
import { useWorkspace } from "../workspace/context";
import { PersonAvatar } from "./person";

const MOST_FACES = 5;

/** The editor labels this person's caret with `user`. */
export function useShownPresence(room: Room, me: Person, issue: string | null): void {
  useEffect(() => {
    room.presence.update({ user: { name: me.name, color: colorOf(me.id) }, issue });
    return () => room.presence.update({ user: undefined, issue: undefined });
  }, [room, me, issue]);
}

/** The others who have the project open, or with `issue` that issue. */
export function Present({ room, issue }: { room: Room; issue?: string }) {
  const { me } = useWorkspace();
  const ids = usePresence<{ issue?: string } | null, string[]>(room, (others) => {
    const here = others.filter(({ state }) => !issue || state?.issue === issue);
    return [...new Set(here.map(({ principal }) => idOf(principal)))].filter((id) => id !== me.id);
  });
  if (ids.length === 0) return null;
  return (
    <ul className="present" aria-label="Also here">
      {ids.slice(0, MOST_FACES).map((id) => (
        <li key={id}>
          <PersonAvatar room={room} id={id} />
        </li>
      ))}
    </ul>
  );
}
