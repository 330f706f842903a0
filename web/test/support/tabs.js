// Tabs of one browser, for the test file that imports this.

import { after, before } from "node:test";
import { isFirefox, launch, openProfile, serve } from "./browser.js";

/** These need the DevTools protocol. */
export const chromiumOnly = { skip: isFirefox };

let [browser, site] = [];
before(async () => {
  [browser, site] = await Promise.all([launch(), serve("client.js")]);
});
after(async () => {
  await browser.close();
  site.close();
});

/** A profile, whose `tab()` opens a page with a client. */
export async function openUser(t, options) {
  const { context, openTab } = await openProfile(t, browser, site);
  const start = (page, own) => page.evaluate((it) => start(it), { ...options, ...own });
  return {
    context,
    openTab,
    async tab(own) {
      const page = await openTab();
      await start(page, own);
      return page;
    },
    reload: (page) => page.reload().then(() => start(page)),
  };
}

export const shows = (page, key, value) => page.evaluate((it) => shows(...it), [key, value]);
export const type = (page, text) =>
  page.evaluate((text) => room.edit((tx) => tx.text("t").push(text)).stored(), text);
export const sync = (page) => page.evaluate(() => room.sync());

export async function kill(page) {
  const crashed = page.waitForEvent("crash");
  const tools = await page.context().newCDPSession(page);
  tools.send("Page.crash").catch(() => {});
  await crashed;
}
