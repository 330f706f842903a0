// Pages in a real browser: Chromium, or with BROWSER=firefox Firefox.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { chromium, firefox } from "playwright-core";
import { defer } from "./hub.js";

export const isFirefox = process.env.BROWSER === "firefox";

const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export const which = (program) => execFileSync("which", [program], { encoding: "utf8" }).trim();

export function launch(args = []) {
  return isFirefox
    ? firefox.launch({ channel: "moz-firefox", executablePath: which("firefox-esr") })
    : chromium.launch({ executablePath: which("chromium"), args: [...QUIET, ...args] });
}

/** Serves a page that runs one module of `test/pages`, bundled. */
export async function serve(module) {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL(`../pages/${module}`, import.meta.url))],
    bundle: true,
    format: "esm",
    write: false,
  });
  const files = {
    "/": [
      "text/html",
      '<!doctype html><meta charset="utf-8"><script type="module" src="page.js"></script>',
    ],
    "/page.js": ["text/javascript", outputFiles[0].contents],
    "/core_bg.wasm": [
      "application/wasm",
      readFileSync(new URL("../../wasm/core_bg.wasm", import.meta.url)),
    ],
  };
  const server = createServer((request, response) => {
    const [type, body] = files[request.url] ?? [];
    response.writeHead(body ? 200 : 404, { "content-type": type ?? "text/plain" }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    files,
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/** A profile of its own, whose tabs share storage. */
export async function openProfile(t, browser, site) {
  // Firefox counts a socket that fails as the page's error.
  const isHarmless = (error) => /^Firefox can.t|was interrupted/.test(error.message);
  return withTabs(t, await browser.newContext(), site, isHarmless);
}

/** Closes a context after the test, which an uncaught error in any of its tabs fails. */
export function withTabs(t, context, site, isHarmless = () => false) {
  const errors = [];
  defer(t, async () => {
    await context.close();
    if (errors.length > 0) throw errors[0];
  });
  return {
    context,
    async openTab() {
      const page = await context.newPage();
      page.on("pageerror", (error) => isHarmless(error) || errors.push(error));
      await page.goto(site.url);
      return page;
    },
  };
}
