// What a hub sends on one link, kept so that a reader can be timed without the hub and the writer.

import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { WebSocket, WebSocketServer } from "ws";

export interface Recording {
  /** The hub's frames, by how many the client had sent before them. */
  answers: Buffer[][];
  /** Until the client has its room. Its later frames are heartbeats, which a replay must not await. */
  isOpening: boolean;
}

async function listen(onLink: (client: WebSocket) => void): Promise<string> {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 }).on("connection", onLink);
  await once(server, "listening");
  return `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Gives the URL of a relay to a hub, for one link, which fills `recording`. */
export function record(url: string, recording: Recording): Promise<string> {
  return listen((client) => {
    const { answers } = recording;
    if (answers.length > 0) throw new Error("the link broke while it was being recorded");
    answers.push([]);
    const hub = new WebSocket(url);
    const opened = once(hub, "open");
    client.on("message", (frame: Buffer) => {
      if (recording.isOpening) answers.push([]);
      opened.then(() => hub.send(frame));
    });
    client.on("close", () => hub.close());
    hub.on("close", () => client.close());
    hub.on("message", (frame: Buffer) => {
      answers.at(-1)?.push(frame);
      client.send(frame);
    });
  });
}

/** Gives the URL of a server that answers each link as the hub did. */
export function replay(recording: Recording): Promise<string> {
  return listen((client) => {
    let heard = 0;
    const answer = () => {
      for (const frame of recording.answers[heard++] ?? []) client.send(frame);
    };
    client.on("message", answer);
    answer();
  });
}
