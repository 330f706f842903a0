// What the examples' commands share: building what is missing, and running a hub on loopback.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const WEB = fileURLToPath(new URL("..", import.meta.url));

/** The last files that the package's build writes. */
export const PACKAGE_FILES = ["wasm/core_bg.wasm", "dist/index.js"].map((file) => join(WEB, file));

/** Runs a command's work. A failure ends it with the message alone. */
export function command(work: () => Promise<void>): void {
  work().catch((error: Error) => fail(error.message));
}

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

export function wholeNumber(flag: string, text: string, most: number): number {
  if (/^\d+$/.test(text) && Number(text) <= most) return Number(text);
  throw new Error(`--${flag} must be a whole number up to ${most}`);
}

/** Runs a program to its end, and gives what it has printed if `isRead`. */
export function run(program: string, args: string[], { cwd = WEB, isRead = false } = {}): string {
  const line = [program, ...args].join(" ");
  console.log(`> ${line}`);
  const { status, error, stdout } = spawnSync(program, args, {
    cwd,
    stdio: ["ignore", isRead ? "pipe" : "inherit", "inherit"],
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
    // There, npm is a batch file.
    shell: process.platform === "win32",
  });
  if (status !== 0) throw new Error(`"${line}" has failed${error ? `: ${error.message}` : ""}`);
  return stdout;
}

export function buildPackage(): void {
  if (!PACKAGE_FILES.every(existsSync)) run("npm", ["run", "build"]);
}

/** The path of the `syncline` program. Cargo says where that is, which depends on its settings. */
export function buildHub({ isRelease = false } = {}): string {
  if (process.env.SYNCLINE_BIN) return process.env.SYNCLINE_BIN;
  const flags = [
    "--bin=syncline",
    "--manifest-path=../runtime/Cargo.toml",
    "--message-format=json-render-diagnostics",
    ...(isRelease ? ["--release"] : []),
  ];
  const messages = run("cargo", ["build", ...flags], { isRead: true })
    .trim()
    .split("\n");
  return messages.map((line) => JSON.parse(line).executable).findLast(Boolean);
}

/** Gives the hub's URL once it listens. The hub and this process end together. */
export async function startHub(program: string, port: number, flags: string[]): Promise<string> {
  const args = ["serve", "--listen", `127.0.0.1:${port}`, "--log", "warn", ...flags];
  const hub = spawn(program, args, { stdio: ["ignore", "pipe", "inherit"] });
  hub.on("error", (error) => fail(`The hub could not be started: ${error.message}`));
  hub.on("exit", (code) => {
    const advice = port === 0 ? "" : " If its port is taken, give another with --hub-port.";
    if (code) fail(`The hub has stopped.${advice}`);
    process.exit();
  });
  process.on("exit", () => hub.kill());
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => hub.kill());
  const [line] = await once(createInterface(hub.stdout), "line");
  return line.replace("listening on ", "");
}
