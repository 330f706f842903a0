import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const BINARY =
  process.env.SYNCLINE_BIN ??
  fileURLToPath(new URL("../../../target/release/syncline", import.meta.url));

/** Runs a hub on loopback, with its store in `folder`, for as long as `work` takes. */
export async function withHub<T>(folder: string, work: (url: string) => Promise<T>): Promise<T> {
  const args = ["serve", "--listen", "127.0.0.1:0", "--store", folder, "--log", "error"];
  const hub = spawn(BINARY, args, { stdio: ["ignore", "pipe", "inherit"] });
  await once(hub, "spawn").catch((cause) => {
    const advice = "run `cargo build --release`, or set SYNCLINE_BIN";
    throw new Error(`cannot start ${BINARY}; ${advice}`, { cause });
  });
  const exited = once(hub, "exit");
  // A program that fails outside of `work` must not leave it running.
  const kill = () => hub.kill("SIGKILL");
  process.once("exit", kill);
  try {
    for await (const line of createInterface(hub.stdout)) {
      return await work(line.replace("listening on ", ""));
    }
    throw new Error("the hub did not start");
  } finally {
    process.off("exit", kill);
    kill();
    await exited;
  }
}
