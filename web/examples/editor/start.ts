// Builds what is missing, and then runs a hub and Vite, both on loopback, until it is interrupted.

import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { createServer } from "vite";
import { buildHub, buildPackage, command, startHub, wholeNumber } from "../launch";

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

command(async () => {
  const { values: options } = parseArgs({
    options: {
      port: { type: "string", default: "5173" },
      "hub-port": { type: "string", default: "7420" },
      store: { type: "string", default: path("hub") },
    },
  });
  const port = wholeNumber("port", options.port, 65535);
  const hubPort = wholeNumber("hub-port", options["hub-port"], 65535);

  buildPackage();
  process.env.VITE_HUB = await startHub(buildHub(), hubPort, ["--store", options.store]);

  const vite = await createServer({
    root: path("."),
    // A browser keeps a store for each port, so another port would look like lost text.
    server: { host: "127.0.0.1", port, strictPort: true, watch: { ignored: [path("hub/**")] } },
  });
  await vite.listen().catch((error: Error) => {
    throw new Error(`${error.message}. Give another with --port.`);
  });
  console.log(`The hub is at ${process.env.VITE_HUB}, and stores in ${options.store}`);
  console.log(`Open ${vite.resolvedUrls?.local[0]}`);
});
