// The shared editor of `examples/editor`, started as its README says.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { launch, openProfile } from "./support/browser.js";
import { binary, defer, scratch } from "./support/hub.js";
import { freePort, startSite } from "./support/program.js";

const path = (relative) => fileURLToPath(new URL(`../${relative}`, import.meta.url));
const sees = (page, selector, text) => page.locator(selector, { hasText: text }).waitFor();

test("the example has no type errors", () => {
  const args = ["-p", path("examples/editor")];
  const { status, stdout } = spawnSync(path("node_modules/.bin/tsc"), args, { encoding: "utf8" });
  assert.equal(status, 0, stdout);
});

test("two people write in the example, and it says where their edits are", async (t) => {
  const flags = { port: await freePort(), "hub-port": await freePort(), store: scratch(t) };
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  const start = () =>
    startSite(t, ["--import=tsx", path("examples/editor/start.ts"), ...args], {
      env: { ...process.env, SYNCLINE_BIN: binary },
    });
  const site = await start();
  const browser = await launch();
  defer(t, () => browser.close());
  const open = async (url) => (await openProfile(t, browser, { url })).openTab();

  const ada = await open(site.url);
  const link = await ada.getByText("Join as Grace").getAttribute("href");
  const grace = await open(site.url + link);
  await sees(ada, "#people", "Grace");
  await ada.getByRole("textbox").pressSequentially("Hello");
  await sees(grace, ".cm-line", "Hello");
  await sees(grace, ".syncline-caret", "Ada");
  await sees(ada, "#hub", "Every edit is confirmed");

  await site.stop();
  await sees(ada, "#connection", "Offline");
  await ada.keyboard.type(" all");
  await sees(ada, "#hub", "4 edits to send");
  await sees(ada, "#device", "Every edit is stored");

  await start();
  await sees(grace, ".cm-line", "Hello all");
  await sees(ada, "#hub", "Every edit is confirmed");
});
