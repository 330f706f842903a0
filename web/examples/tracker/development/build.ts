// Installs the packed library and builds the app, unless that has been done since they last changed.

import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_FILES, run, WEB } from "../../launch";

export const TRACKER = join(WEB, "examples/tracker");

const path = (relative: string) => join(TRACKER, relative);

/** When a file was last written, or anything in a folder. */
function changedAt(place: string): number {
  const stats = statSync(place);
  const inside = stats.isDirectory() ? readdirSync(place) : [];
  return Math.max(stats.mtimeMs, ...inside.map((name) => changedAt(join(place, name))));
}

function isStale(output: string, inputs: string[]): boolean {
  return !existsSync(output) || inputs.some((input) => changedAt(input) > changedAt(output));
}

export function buildApp(): void {
  const installed = path("node_modules/.package-lock.json");
  if (isStale(installed, [path("package.json"), join(WEB, "dist"), ...PACKAGE_FILES])) {
    // The library's version stays the same as it is rebuilt, so npm would keep the old copy.
    rmSync(path("node_modules/syncline"), { recursive: true, force: true });
    run("npm", ["install", "--no-save", "--no-audit", "--no-fund"], { cwd: TRACKER });
  }
  const sources = ["src", "public", "rules.js", "index.html", "vite.config.ts"].map(path);
  if (isStale(path("dist/sw.js"), [installed, ...sources])) {
    run("npm", ["run", "--silent", "build"], { cwd: TRACKER });
  }
}
