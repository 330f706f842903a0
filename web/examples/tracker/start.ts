// Builds what is missing, and then runs the tracker on loopback until it is interrupted.

import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { buildHub, buildPackage, command, startHub, wholeNumber } from "../launch";
import { signAccounts } from "./development/accounts";
import { buildApp, TRACKER } from "./development/build";

command(async () => {
  const { values: options } = parseArgs({
    options: {
      port: { type: "string", default: "5180" },
      data: { type: "string", default: join(TRACKER, "data") },
      issues: { type: "string", default: "0" },
      release: { type: "boolean", default: false },
    },
  });
  const port = wholeNumber("port", options.port, 65535);
  const issues = wholeNumber("issues", options.issues, 1_000_000);
  if (options.release && process.env.SYNCLINE_BIN) {
    throw new Error("--release builds a hub, and SYNCLINE_BIN names one. Give only one of them.");
  }

  buildPackage();
  buildApp();
  const program = buildHub({ isRelease: options.release });

  mkdirSync(options.data, { recursive: true });
  const keys = join(options.data, "hub.keys");
  const accounts = signAccounts(program, keys);
  const hub = await startHub(program, 0, [
    ...["--store", join(options.data, "hub")],
    ...["--keys", keys],
    ...["--rules", join(TRACKER, "rules.js")],
  ]);

  // These need what `buildApp` has installed.
  const { seed } = await import("./development/seed");
  const { serve } = await import("./development/serve");
  await seed(hub, accounts, issues);
  const url = await serve(port, hub, accounts);
  console.log(`The hub is at ${hub}, and stores in ${options.data}`);
  console.log(`Open ${url} (anyone on this machine can sign in there)`);
});
