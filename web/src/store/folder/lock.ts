// One holder for a folder. Node cannot lock a file, so each system has its own stand-in, which
// the kernel lets go of however the process ends.

import { once } from "node:events";
import { constants, open, stat } from "node:fs/promises";
import { createServer } from "node:net";
import { join } from "node:path";
import { SynclineError } from "../../errors.js";
import { codeOf } from "./files.js";

export type Unlock = () => Promise<void>;

/** The flag of macOS and the BSDs that takes an `flock` with the opening. */
const O_EXLOCK = 0x20;
/** Some versions of Node pad an abstract address to this size and others do not. */
const ADDRESS_BYTES = 108;

export async function lockFolder(path: string): Promise<Unlock> {
  try {
    return await lock(path);
  } catch (error) {
    if (codeOf(error) !== "EADDRINUSE" && codeOf(error) !== "EAGAIN") throw error;
    const message = `the store ${path} is in use; close the other client, or use another folder`;
    throw new SynclineError("in_use", message);
  }
}

async function lock(path: string): Promise<Unlock> {
  switch (process.platform) {
    case "linux":
    case "android":
      return lockByAbstractSocket(path);
    case "win32":
      return listen(`\\\\.\\pipe\\${await identify(path)}`);
    case "darwin":
    case "freebsd":
    case "netbsd":
    case "openbsd": {
      const flags = constants.O_RDWR | constants.O_CREAT | constants.O_NONBLOCK | O_EXLOCK;
      const file = await open(join(path, "journal.lock"), flags);
      return () => file.close();
    }
    default:
      throw new Error(`a folder cannot be locked on ${process.platform}`);
  }
}

/** A name that is the same by whichever path the folder is reached. */
async function identify(path: string): Promise<string> {
  const { dev, ino } = await stat(path, { bigint: true });
  return `syncline-${dev}-${ino}`;
}

async function lockByAbstractSocket(path: string): Promise<Unlock> {
  // While it is open, no new folder gets its inode, even if it is deleted.
  const folder = await open(path, "r");
  try {
    const unlock = await listen(`\0${await identify(path)}`.padEnd(ADDRESS_BYTES, "."));
    return () => unlock().finally(() => folder.close());
  } catch (error) {
    await folder.close();
    throw error;
  }
}

async function listen(address: string): Promise<Unlock> {
  const server = createServer((socket) => socket.destroy());
  // Without `exclusive`, the workers of a cluster would share one socket.
  await once(server.listen({ path: address, exclusive: true }), "listening");
  server.unref();
  return async () => void (await once(server.close(), "close"));
}
