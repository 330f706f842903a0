import { Client } from "../../../dist/index.js";
import type { Page, Task } from "./page.js";

export const page: Page = {
  async fill(batches, hub) {
    const client = await Client.open({ store: "syncline", hub });
    const room = await client.room("room");
    for (const batch of batches) {
      room.edit((tx) => {
        for (const [key, task] of batch) tx.put(key, task);
      });
    }
    await room.sync();
    await client.close();
  },

  async reopen() {
    const client = await Client.open({ store: "syncline" });
    const room = await client.room("room");
    return { entries: room.entries<Task>(), close: () => client.close() };
  },
};
