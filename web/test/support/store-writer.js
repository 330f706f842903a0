// A program that makes saves until it is killed, and prints the name of each once it is stored.

import { writeSync } from "node:fs";
import { Client } from "syncline";

const [store, round, hub] = process.argv.slice(2);
writeSync(1, "opening\n");
const room = await (await Client.open({ store, hub })).room("r");

for (let count = 0; ; count++) {
  const name = `${round}.${count}`;
  const save = room.edit((tx) => {
    tx.text("log").push(`${name} `);
    tx.add("count", 1);
    // This makes the journal outgrow itself often.
    tx.put("filler", name.padEnd(20_000, "."));
  });
  const said = save.stored().then(() => writeSync(1, `${name}\n`));
  if (count % 3 === 0) await said;
}
