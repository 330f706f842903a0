// The process of one contender, so that none pays for another's garbage. It prepares, says so, and
// then answers each message with the milliseconds of one round.

import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Family, Ways } from "./job.js";
import { readTrace } from "./trace.js";

export interface Task {
  engine: string;
  family: Family;
  way: number;
  trace: string;
  folder: string;
}

const task: Task = JSON.parse(process.argv[2] ?? "");
const { ways }: { ways: Ways } = await import(`./engines/${task.engine}.js`);
const [trace, prepare] = [readTrace(task.trace), ways[task.family][task.way]];
if (!trace || !prepare) throw new Error(`there is no such task: ${process.argv[2]}`);
process.on("disconnect", () => process.exit());
const job = await prepare(trace, task.folder);

process.on("message", async () => {
  const folder = mkdtempSync(join(task.folder, "round-"));
  const start = performance.now();
  const { text, close } = await job(folder);
  const time = performance.now() - start;
  if (text !== trace.end) throw new Error(`${task.engine} got the wrong text`);
  await close?.();
  rmSync(folder, { recursive: true });
  process.send?.(time);
});
process.send?.(0);
