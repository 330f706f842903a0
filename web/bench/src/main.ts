// Compares the package with Yjs, Loro and Automerge. `docs/benchmarks.md` has the method.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { FAMILIES } from "./job.js";
import { raceReopening } from "./reopen.js";
import { asJson, asText, HEADER, type Row } from "./row.js";
import { readSettings, type Settings } from "./settings.js";
import { sizes } from "./size.js";
import { raceTrace } from "./texts.js";
import { findTraces, readTrace } from "./trace.js";

async function* compare(settings: Settings): AsyncGenerator<Row> {
  const isWanted = (name: string) => settings.prefixes.some((prefix) => name.startsWith(prefix));
  if (isWanted("web/size")) {
    yield { case: "web/size", unit: "kB", figures: await sizes(settings.engines) };
  }
  for (const family of FAMILIES) {
    const stem = `web/${family}/`;
    if (!isWanted(stem) && !settings.prefixes.some((prefix) => prefix.startsWith(stem))) continue;
    for (const { name, path } of findTraces(settings.traces)) {
      if (!isWanted(stem + name) || !readTrace(path)) continue;
      yield { case: stem + name, unit: "ms", figures: await raceTrace(family, path, settings) };
    }
  }
  for (const name of ["web/reopen/same-page", "web/reopen/new-page"].filter(isWanted)) {
    const figures = await raceReopening(name.endsWith("new-page"), settings);
    yield { case: name, unit: "ms", figures };
  }
}

const scratch = mkdtempSync(join(tmpdir(), "syncline-bench-"));
try {
  const settings = readSettings(scratch);
  if (!settings.isJson) console.log(HEADER);
  let rows = 0;
  for await (const row of compare(settings)) {
    console.log(settings.isJson ? asJson(row) : asText(row));
    rows++;
  }
  if (rows === 0) throw new Error(`no case starts with ${settings.prefixes.join(" or ")}`);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
