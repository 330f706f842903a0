// Builds what is missing, and then runs a hub and Vite, both on loopback, until it is interrupted.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));

function fail(message) {
  console.error(message);
  process.exit(1);
}

/** Runs a command in `web`, and gives what it has printed if `isRead`. */
function run(command, args, isRead = false) {
  const line = [command, ...args].join(" ");
  console.log(`> ${line}`);
  const { status, error, stdout } = spawnSync(command, args, {
    cwd: path("../.."),
    stdio: ["ignore", isRead ? "pipe" : "inherit", "inherit"],
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
    // There, npm is a batch file.
    shell: process.platform === "win32",
  });
  if (status !== 0) fail(`"${line}" has failed${error ? `: ${error.message}` : ""}`);
  return stdout;
}

function buildPackage() {
  if (!existsSync(path("../../node_modules/vite"))) run("npm", ["ci"]);
  const built = ["../../wasm/core_bg.wasm", "../../dist/index.js"];
  if (!built.every((file) => existsSync(path(file)))) run("npm", ["run", "build"]);
}

/** Cargo says where the program is, which depends on its settings. */
function buildHub() {
  const flags = [
    "--manifest-path=../runtime/Cargo.toml",
    "--message-format=json-render-diagnostics",
  ];
  const messages = run("cargo", ["build", "--bin=syncline", ...flags], true)
    .trim()
    .split("\n");
  return messages.map((line) => JSON.parse(line).executable).findLast(Boolean);
}

async function startHub(program, port, store) {
  const args = ["serve", "--listen", `127.0.0.1:${port}`, "--store", store, "--log", "warn"];
  const hub = spawn(program, args, { stdio: ["ignore", "pipe", "inherit"] });
  hub.on("error", (error) => fail(`The hub could not be started: ${error.message}`));
  hub.on("exit", (code) => {
    if (code) fail("The hub has stopped. If its port is taken, give another with --hub-port.");
    process.exit();
  });
  process.on("exit", () => hub.kill());
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => hub.kill());
  const [line] = await once(createInterface(hub.stdout), "line");
  return line.replace("listening on ", "");
}

const { values: options } = parseArgs({
  options: {
    port: { type: "string", default: "5173" },
    "hub-port": { type: "string", default: "7420" },
    store: { type: "string", default: path("hub") },
  },
});
for (const flag of ["port", "hub-port"]) {
  if (!/^\d+$/.test(options[flag])) fail(`--${flag} must be a number`);
}

buildPackage();
const program = process.env.SYNCLINE_BIN ?? buildHub();
process.env.VITE_HUB = await startHub(program, options["hub-port"], options.store);

const { createServer } = await import("vite");
const vite = await createServer({
  root: path("."),
  // A browser keeps a store for each port, so another port would look like lost text.
  server: {
    host: "127.0.0.1",
    port: Number(options.port),
    strictPort: true,
    watch: { ignored: [path("hub/**")] },
  },
});
await vite.listen().catch((error) => fail(`${error.message}. Give another with --port.`));
console.log(`The hub is at ${process.env.VITE_HUB}, and stores in ${options.store}`);
console.log(`Open ${vite.resolvedUrls.local[0]}`);
