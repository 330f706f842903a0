// Every project that this device holds or the hub offers. All stay open, so all work offline.

import { useEffect, useMemo, useState } from "react";
import type { Client, Draft, Room } from "syncline";
import { PROJECTS } from "../../rules.js";
import { complain } from "../controls/toast";

export interface Project {
  key: string;
  room: Room;
  /** There is none while it loads, or once access to it has ended. Its drafts outlast that. */
  name: string | undefined;
  drafts: readonly Draft[];
}

export function useProjects(client: Client): Project[] {
  const [byKey, setByKey] = useState<Record<string, Project>>({});
  useEffect(() => {
    const stop = new AbortController();
    const { signal } = stop;
    const followed = new Set<string>();

    const follow = (room: Room) => {
      if (signal.aborted || followed.has(room.name)) return;
      followed.add(room.name);
      const key = room.name.slice(PROJECTS.length);
      const show = () => {
        const name = room.get<{ name: string }>("project")?.name;
        setByKey((all) => ({ ...all, [key]: { key, room, name, drafts: room.drafts() } }));
      };
      room.watchCell("project", show, { initial: false, signal });
      room.onDrafts(show, { signal });
      show();
    };
    const open = (name: string) => client.room(name).then(follow, complain);

    client.heldRooms().then((names) => names.forEach(open), complain);
    client.watchRooms(PROJECTS, (change) => change.type === "added" && open(change.name), {
      signal,
    });
    return () => stop.abort();
  }, [client]);
  return useMemo(() => Object.values(byKey).sort((a, b) => a.key.localeCompare(b.key)), [byKey]);
}
