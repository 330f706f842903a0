// A person at a CodeMirror editor, in a browser profile of their own.

import assert from "node:assert/strict";
import { after, before } from "node:test";
import { launch, openProfile, serve } from "./browser.js";
import { openClient, startHub } from "./hub.js";

/** Starts a browser for a file's tests. The function that it gives sets one test's scene. */
export function withEditors() {
  let browser;
  let site;
  before(async () => {
    [browser, site] = await Promise.all([launch(), serve("codemirror.js")]);
  });
  after(async () => {
    await browser?.close();
    site?.close();
  });

  return async (t, body, { keys = false } = {}) => {
    const hub = await startHub(t, { keys });
    const token = keys ? hub.token("olga", "--write", "*") : undefined;
    const room = await (await openClient(t, { hub: hub.url, token })).room("notes");
    /** Edits from Node, and waits until the hub has it. */
    const edit = async (make) => {
      await room.sync();
      assert.equal((await room.edit(make).outcome()).status, "accepted");
    };
    if (body) await edit((tx) => tx.text("body").insert(0, body));
    /** With `beside`, in another tab of that person's profile. */
    const join = async ({ text = "body", beside, isAndroid, ...options } = {}) => {
      const profile = beside?.profile ?? (await openProfile(t, browser, site));
      if (isAndroid) await profile.context.addInitScript(passForAndroid);
      const page = await profile.openTab();
      await page.evaluate((options) => connect(options), { hub: hub.url, ...options });
      if (text) await page.evaluate((text) => mount(text), text);
      return { profile, ...personAt(page) };
    };
    return { hub, room, edit, join };
  };
}

/** There CodeMirror takes its input from an `EditContext`, and not from the page. */
function passForAndroid() {
  const value = navigator.userAgent.replace("Linux", "Linux; Android 14");
  Object.defineProperty(navigator, "userAgent", { value });
}

function personAt(page) {
  return {
    page,
    keys: page.keyboard,
    run: (script, argument) => page.evaluate(script, argument),
    text: () => page.evaluate(() => view.state.doc.toString()),
    sync: () => page.evaluate(() => room.sync()),
    select: (anchor, head = anchor) =>
      page.evaluate(
        (selection) => {
          view.focus();
          view.dispatch({ selection, userEvent: "select" });
        },
        { anchor, head },
      ),
    selection: () =>
      page.evaluate(() => [view.state.selection.main.anchor, view.state.selection.main.head]),
    /** Asserts what the editor and its room show, once both have all that the hub has. */
    async shows(expected) {
      await page.evaluate(() => room.sync());
      const read = () => [view.state.doc.toString(), room.get("body") ?? ""];
      assert.deepEqual(await page.evaluate(read), [expected, expected]);
    },
    reaches: (text) => page.waitForFunction((text) => view.state.doc.toString() === text, text),
    /** Waits until the editor shows what a composition has held back. */
    catchesUp: () => page.waitForFunction(() => view.state.doc.toString() === room.get("body")),
    seesCarets: (expected) =>
      page.waitForFunction((json) => JSON.stringify(carets()) === json, JSON.stringify(expected)),
  };
}
