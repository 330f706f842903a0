// The tracker of `examples/tracker`, started once as its README says, for the test file that imports this.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { after, before } from "node:test";
import { fileURLToPath } from "node:url";
import { launch, withTabs } from "./browser.js";
import { binary, defer, scratch } from "./hub.js";
import { startSite } from "./program.js";

export const START = fileURLToPath(new URL("../../examples/tracker/start.ts", import.meta.url));
export const LARGE_ISSUES = 600;
export const PHONE = { viewport: { width: 390, height: 800 }, isMobile: true, hasTouch: true };

let [browser, site, accounts] = [];
const endings = [];
before(async () => {
  const file = { after: (ending) => endings.push(ending) };
  const flags = ["--port=0", `--data=${scratch(file)}`, `--issues=${LARGE_ISSUES}`];
  const env = { ...process.env, SYNCLINE_BIN: binary };
  site = await startSite(file, ["--import=tsx", START, ...flags], { env });
  accounts = await (await fetch(`${site.url}development/accounts`)).json();
  browser = await launch();
});
after(async () => {
  await browser?.close();
  for (const ending of endings) await ending();
});

/** The hub's HTTP, which goes round the app. */
export function api(subject, project = "WEB") {
  const request = async (method, route, parameters, body) => {
    const query = new URLSearchParams(parameters);
    const response = await fetch(`${site.url}v1/${route}?${query}`, {
      method,
      headers: {
        authorization: `Bearer ${accounts[subject].token}`,
        "content-type": "application/json",
      },
      body: JSON.stringify(body),
    });
    return { status: response.status, ...(await response.json()) };
  };
  const room = `projects/${project}`;
  const call = (mutator, args) => request("POST", "calls", { room, mutator }, args);
  const get = async (key) => (await request("GET", "cells", { room, key })).cells[key];
  return {
    request,
    call,
    get,
    save: (edits) => request("POST", "saves", { room }, edits),
    issue: (id) => get(`issues/${id}/fields`),
    async file(title, fields) {
      const id = randomUUID();
      const plan = { status: "backlog", priority: 0, assignee: null, labels: [] };
      const filed = await call("file", { id, title, description: "", ...plan, ...fields });
      assert.equal(filed.status, 200, filed.detail);
      return { id, number: filed.result };
    },
  };
}

/** One device's way to the site and the hub. While it is cut, nothing gets through. */
async function startNetwork(t) {
  const sockets = new Set();
  let isCut = false;
  const server = createServer((near) => {
    if (isCut) return near.destroy();
    const far = connect(new URL(site.url).port, "127.0.0.1");
    near.pipe(far).pipe(near);
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => {
    isCut = true;
    for (const socket of sockets) socket.destroy();
  };
  defer(t, () => {
    cut();
    server.close();
  });
  const mend = () => {
    isCut = false;
  };
  return { url: `http://127.0.0.1:${server.address().port}`, cut, mend };
}

/** A device of its own, on which an account has signed in at a path. */
export async function signIn(t, name, path, options = {}) {
  const network = await startNetwork(t);
  // Only a test that loads the page offline needs to wait for its files to be cached.
  const context = await browser.newContext({ serviceWorkers: "block", ...options });
  const page = await withTabs(t, context, { url: network.url + path }).openTab();
  await page.getByRole("button", { name: new RegExp(`^${name}`) }).click();

  const button = (name) => page.getByRole("button", { name, exact: true });
  const says = (words) => page.locator(".save-status", { hasText: words }).waitFor();
  const device = {
    page,
    button,
    says,
    async saved() {
      // An edit marks its issue at once, whereas the status waits for the store.
      await page.locator(".unsent").first().waitFor({ state: "detached" });
      await says((await page.locator(".alert").count()) ? "Not all saved" : "Saved to the hub");
    },
    sees: (text) => page.getByText(text).first().waitFor(),
    field: (name) => page.getByRole("textbox", { name, exact: true }),
    choose: (name, label) =>
      page.getByRole("combobox", { name, exact: true }).selectOption({ label }),
    card: (column, title) =>
      page.getByRole("list", { name: column }).getByRole("button", { name: title }),
    async goOffline() {
      await device.saved();
      network.cut();
      await says("Offline");
    },
    async goOnline() {
      network.mend();
      await page.evaluate(() => dispatchEvent(new Event("online")));
    },
  };
  await button("Account").waitFor();
  return device;
}

/** The middle of an element, or a point at a fraction of its height. */
export async function pointIn(locator, fraction = 0.5) {
  const { x, y, width, height } = await locator.boundingBox();
  return { x: x + width / 2, y: y + height * fraction };
}
