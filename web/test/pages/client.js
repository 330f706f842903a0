// A page that opens a client and a room when a test says so.

import { Client } from "syncline";
import { mutators } from "../support/rules.js";

globalThis.Client = Client;

globalThis.start = async (options) => {
  globalThis.client = await Client.open({ store: "notes", mutators, ...options });
  globalThis.room = await client.room("r");
};

/** Waits until a cell shows a value. */
globalThis.shows = (key, value) =>
  room.waitUntil(() =>
    JSON.stringify(room.get(key)) === JSON.stringify(value) ? true : undefined,
  );

/** The code of the error with which something fails. */
globalThis.failureOf = async (work) => {
  try {
    await work();
  } catch (error) {
    return error.code ?? error.message;
  }
};

/** Holds up every commit to the store, until the function that it gives is called. */
globalThis.holdStore = () =>
  new Promise((resolve) => {
    indexedDB.open("notes").onsuccess = ({ target }) => {
      const heads = target.result.transaction("heads", "readwrite").objectStore("heads");
      let isHeld = true;
      const spin = () => {
        heads.count().onsuccess = () => {
          resolve(() => {
            isHeld = false;
          });
          if (isHeld) spin();
        };
      };
      spin();
    };
  });
