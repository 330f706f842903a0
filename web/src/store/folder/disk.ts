import { constants } from "node:os";
import { messageOf, SynclineError } from "../../errors.js";
import { Health } from "../health.js";
import { Tasks } from "../tasks.js";
import { codeOf } from "./files.js";

/** What the parts of an open folder share. */
export class Disk {
  readonly path: string;
  readonly health = new Health();
  readonly tasks = new Tasks();

  constructor(path: string) {
    this.path = path;
    this.health.note({ persistent: true });
  }

  /** Turns the system's errors into ones that name the store. */
  async attempt<T>(action: string, work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (cause) {
      if (cause instanceof SynclineError) throw cause;
      if (isOutOfSpace(cause)) this.health.note({ isFull: true });
      const message = `cannot ${action} the store ${this.path}: ${messageOf(cause)}`;
      throw new SynclineError("storage", message, { cause });
    }
  }
}

function isOutOfSpace(error: unknown): boolean {
  // Node 20 has no name for EDQUOT, and gives its number.
  const quota = `system error -${constants.errno.EDQUOT}`;
  const code = codeOf(error) ?? "";
  return code === "ENOSPC" || code === "EDQUOT" || code.endsWith(quota);
}
