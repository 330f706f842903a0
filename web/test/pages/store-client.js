import { Client } from "syncline";
import { failure, noise, same } from "../support/store-model.js";

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

Object.assign(globalThis, {
  noise,
  same,

  async start(options) {
    globalThis.client = await Client.open({ store: "notes", ...options });
    globalThis.room = await client.room("r");
  },

  failure: (promise) => failure(promise).then(({ code, message }) => ({ code, message })),

  /** Makes the database from a sample, in which `{ base64 }` stands for bytes. */
  async restore(sample) {
    const revive = (_, value) =>
      value?.base64 === undefined ? value : Uint8Array.fromBase64(value.base64);
    const { version, tables } = JSON.parse(sample, revive);
    const request = indexedDB.open("notes", version);
    request.onupgradeneeded = () => {
      for (const { name, keyPath, indexes, rows } of tables) {
        const table = request.result.createObjectStore(name, { keyPath });
        for (const index of indexes) table.createIndex(index.name, index.keyPath, index);
        for (const [key, value] of rows) table.add(value, keyPath ? undefined : key);
      }
    };
    (await settled(request)).close();
  },

  /** The version and all rows of the database, once it has been raised to `version`. */
  async dump(version) {
    const database = await settled(indexedDB.open("notes", version));
    const rowsOf = (table) => settled(database.transaction(table).objectStore(table).getAll());
    const rows = await Promise.all([...database.objectStoreNames].map(rowsOf));
    database.close();
    return JSON.stringify([database.version, rows]);
  },
});
