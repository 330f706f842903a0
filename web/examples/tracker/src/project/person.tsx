import type { Room } from "syncline";
import { useCell, useQuery } from "syncline/react";
import type { Person } from "../../rules.js";
import { Avatar } from "../controls/avatar";

export function usePerson(room: Room, id: string): Pick<Person, "id" | "name"> {
  return useCell<Person>(room, `people/${id}`) ?? { id, name: id };
}

/** Those to whom an issue can be assigned. */
export function useTeam(room: Room): Person[] {
  const query = { keys: "people/*", where: { role: { ne: "guest" } }, order: "name" };
  return useQuery<Person>(room, query).rows.map((row) => row.value);
}

export function PersonAvatar({ room, id }: { room: Room; id: string }) {
  return <Avatar person={usePerson(room, id)} />;
}

export function PersonName({ room, id }: { room: Room; id: string }) {
  return <strong>{usePerson(room, id).name}</strong>;
}
