import { FORMAT, openDatabase } from "../../dist/store/indexeddb.js";
import * as model from "../support/store-model.js";
import { storeSuite } from "../support/store-suite.js";

async function openWriter(name, codec = model.codec) {
  const store = await openDatabase(name, codec);
  await store.claim();
  return store;
}

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** Opens a database as other code would. */
function openRaw(name, version, upgrade = () => {}) {
  const request = indexedDB.open(name, version);
  request.onupgradeneeded = () => upgrade(request.result);
  return settled(request);
}

async function countRows(name, table) {
  const database = await openRaw(name);
  return settled(database.transaction(table).objectStore(table).count()).finally(() =>
    database.close(),
  );
}

const runCase = (name) => storeSuite[name]((codec) => openWriter(name, codec), model.codec);
const open = (name) => openDatabase(name, model.codec);

Object.assign(globalThis, {
  kit: { ...model, FORMAT, open, openWriter, openRaw, settled, countRows, runCase },
});

// As a worker, it runs the case that it is told.
if (!globalThis.document) {
  globalThis.onmessage = ({ data }) =>
    runCase(data).then(
      () => postMessage("passed"),
      (error) => postMessage(String(error)),
    );
}
