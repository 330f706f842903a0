import { Client } from "syncline";
import { blobSuite } from "../support/blob-suite.js";
import { noise } from "../support/store-model.js";

globalThis.noise = noise;

globalThis.openRoom = async (store, hub, options) => {
  const client = await Client.open({ store, hub, ...options });
  return { client, room: await client.room("r") };
};

/** The test exposes `stopHub` and `startHub`. */
globalThis.runCase = (name, hub) =>
  blobSuite[name]((store, options) => openRoom(store, hub, options), {
    stop: stopHub,
    start: startHub,
  });
