import { IndexeddbPersistence } from "y-indexeddb";
import * as Y from "yjs";
import type { Page, Task } from "./page.js";

export const page: Page = {
  // A document that is filled before it is attached is stored as one update, which is the best case.
  async fill(batches) {
    const doc = new Y.Doc();
    const tasks = doc.getMap<Task>("tasks");
    for (const batch of batches) {
      doc.transact(() => {
        for (const [key, task] of batch) tasks.set(key, task);
      });
    }
    const store = await new IndexeddbPersistence("yjs", doc).whenSynced;
    await store.destroy();
  },

  async reopen() {
    const doc = new Y.Doc();
    const store = await new IndexeddbPersistence("yjs", doc).whenSynced;
    return { entries: [...doc.getMap<Task>("tasks").entries()], close: () => store.destroy() };
  },
};
