// `web/typing/`, `web/remote/`, `web/joined/` and `web/load/`: the editing traces, in Node.

import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import type { Family, Ways } from "./job.js";
import { type Contender, type Figures, race } from "./race.js";
import type { Task } from "./runner.js";
import type { Settings } from "./settings.js";

/** A contender in a process of its own, which starts with its first round. */
class Runner implements Contender {
  readonly engine: string;
  readonly #task: Task;
  readonly #limit: number | undefined;
  #child: ChildProcess | undefined;

  constructor(task: Task, limitSeconds: number) {
    this.engine = task.engine;
    this.#task = task;
    // Syncline's runner may have a hub, which would outlive it.
    this.#limit = task.engine === "syncline" ? undefined : limitSeconds * 1000;
  }

  async round(): Promise<number> {
    if (!this.#child) {
      this.#child = fork(new URL("runner.js", import.meta.url), [JSON.stringify(this.#task)]);
      if ((await this.#answer(this.#child)) === Infinity) return Infinity;
    }
    this.#child.send("round");
    return this.#answer(this.#child);
  }

  async stop(): Promise<void> {
    if (this.#child?.kill("SIGKILL")) await once(this.#child, "exit");
  }

  #answer(child: ChildProcess): Promise<number> {
    let timer: NodeJS.Timeout | undefined;
    return new Promise<number>((resolve, reject) => {
      if (this.#limit) timer = setTimeout(() => child.kill("SIGKILL"), this.#limit);
      child.once("message", (time: number) => resolve(time));
      child.once("exit", () =>
        child.killed ? resolve(Infinity) : reject(new Error(`${this.engine} has failed`)),
      );
    }).finally(() => {
      clearTimeout(timer);
      child.removeAllListeners("exit");
    });
  }
}

export async function raceTrace(
  family: Family,
  trace: string,
  { engines, scratch, limitSeconds, rounds }: Settings,
): Promise<Figures> {
  const runners: Runner[] = [];
  for (const engine of engines) {
    const { ways }: { ways: Ways } = await import(`./engines/${engine}.js`);
    for (const way of ways[family].keys()) {
      const folder = mkdtempSync(join(scratch, `${engine}-`));
      runners.push(new Runner({ engine, family, way, trace, folder }, limitSeconds));
    }
  }
  try {
    return await race(runners, rounds);
  } finally {
    await Promise.all(runners.map((runner) => runner.stop()));
  }
}
