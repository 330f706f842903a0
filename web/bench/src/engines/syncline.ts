import { join } from "node:path";
import { Client, type Room } from "../../../dist/index.js";
import { withHub } from "../hub.js";
import type { Done, Prepare, Ways } from "../job.js";
import { type Recording, record, replay } from "../recording.js";
import type { Trace } from "../trace.js";

function type(room: Room, trace: Trace): void {
  for (const patches of trace.transactions) {
    room.edit((tx) => {
      const text = tx.text("text");
      for (const [pos, count, inserted] of patches) text.splice(pos, count, inserted);
    });
  }
}

const textOf = (room: Room) => room.get<string>("text") ?? "";

/** Has a hub confirm the trace, and after it the cell `end`. */
async function publish(store: string, hub: string, trace: Trace): Promise<void> {
  const client = await Client.open({ store, hub });
  const room = await client.room("room");
  await room.ready();
  type(room, trace);
  room.edit((tx) => tx.put("end", true));
  await room.sync();
  await client.close();
}

/** Reads the text once the cell `end` has come. `meanwhile` runs when the empty room is there. */
async function follow(store: string, hub: string, meanwhile?: () => Promise<void>): Promise<Done> {
  const client = await Client.open({ store, hub });
  const room = await client.room("room");
  const ended = new Promise((resolve) => room.watchCell("end", resolve, { initial: false }));
  if (meanwhile) await room.ready().then(meanwhile);
  await ended;
  const text = textOf(room);
  await client.close();
  return { text };
}

const typing: Prepare = (trace) => async (store) => {
  const client = await Client.open({ store });
  const room = await client.room("room");
  type(room, trace);
  const text = textOf(room);
  await client.close();
  return { text };
};

// A reader that came later would get a snapshot, so the recorded one is there from the start.
const remote: Prepare = async (trace, folder) => {
  const recording: Recording = { answers: [], isOpening: true };
  await withHub(join(folder, "hub"), async (hub) =>
    follow(join(folder, "reader"), await record(hub, recording), () => {
      recording.isOpening = false;
      return publish(join(folder, "writer"), hub, trace);
    }),
  );
  const frames = recording.answers.flat();
  const bytes = frames.reduce((sum, frame) => sum + frame.length, 0);
  console.error(
    `${trace.transactions.length} saves came in ${frames.length} frames, ${bytes} bytes`,
  );
  const hub = await replay(recording);
  return (store) => follow(store, hub);
};

const load: Prepare = async (trace, folder) => {
  const store = join(folder, "writer");
  await withHub(join(folder, "hub"), (hub) => publish(store, hub, trace));
  return async () => {
    const client = await Client.open({ store });
    return { text: textOf(await client.room("room")), close: () => client.close() };
  };
};

// A hub's frames have their keystrokes joined already.
export const ways: Ways = { typing: [typing], remote: [remote], joined: [remote], load: [load] };
