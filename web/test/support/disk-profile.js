// The profiles of `openProfile` are private ones, whose IndexedDB is in memory. This one is on disk.

import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { defer } from "./hub.js";

/** Starts Chromium on the profile in `folder`. An uncaught error in any tab fails the test. */
export async function openDiskProfile(t, folder, site) {
  const context = await chromium.launchPersistentContext(folder, {
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu"],
  });
  const errors = [];
  defer(t, async () => {
    await context.close();
    if (errors.length > 0) throw errors[0];
  });
  return {
    context,
    async openTab() {
      const page = await context.newPage();
      page.on("pageerror", (error) => errors.push(error));
      await page.goto(site.url);
      return page;
    },
  };
}
