// The profiles of `openProfile` are private ones, whose IndexedDB is in memory. This one is on disk.

import { chromium } from "playwright-core";
import { which, withTabs } from "./browser.js";

/** Starts Chromium on the profile in `folder`. An uncaught error in any tab fails the test. */
export async function openDiskProfile(t, folder, site) {
  const context = await chromium.launchPersistentContext(folder, {
    executablePath: which("chromium"),
    args: ["--disable-gpu"],
  });
  return withTabs(t, context, site);
}
