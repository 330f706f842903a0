// The tracker's main paths, on the packed package. All share one hub, and each has its own issues.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import axe from "axe-core";
import { api, LARGE_ISSUES, PHONE, pointIn, START, signIn } from "./support/tracker.js";

const PIXEL = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

const titles = (page, list) =>
  page.getByRole("list", { name: list }).locator(".title").allTextContents();

async function comment({ field, button }, text) {
  await field("Write a comment").fill(text);
  await button("Comment").click();
}

test("the hub enforces the workflow, the roles and the shapes on whoever goes round the app", async () => {
  const [admin, member, guest] = ["admin", "member", "guest"].map((subject) => api(subject));
  const { id } = await member.file("Guarded");
  const [key, issue] = [`issues/${id}/fields`, await member.issue(id)];
  const put = (key, value) => ({ op: "put", key, value });
  const note = (author, text = "Hello") => put(`issues/${id}/comments/1`, { author, at: 1, text });
  const filing = { ...issue, id: "new", description: "" };
  assert.equal((await member.save(note("member"))).status, 200);
  const remade = (edit) => [{ op: "delete", key: edit.key }, edit];
  const asDocument = ({ key, value }) => remade({ op: "doc_set", key, path: "", value });
  const own = `issues/${(await guest.file("The guest's own")).id}/`;
  const signed = { author: "guest", at: 1, text: "Hello" };
  const rewording = { key: `issues/${id}/comments/1`, from: "Hello", to: "Forged" };

  const refusals = [
    [/cannot go from Backlog to Done/, member.call("change", { id, to: { status: "done" } })],
    [/cannot go from Backlog to Done/, admin.save(put(key, { ...issue, status: "done" }))],
    [/No issue starts as Done/, member.call("file", { ...filing, status: "done" })],
    [/starts as a text/, member.call("file", { ...filing, description: null })],
    [/filed already/, member.call("file", { ...filing, id })],
    [/keeps its number/, member.save(put(key, { ...issue, number: 9999 }))],
    [/Only the hub numbers/, member.save(put("issues/new/fields", { ...issue, id: "new" }))],
    [/Only the hub numbers/, member.save(put("lastNumber", 9999))],
    [/number/, admin.save(put("issues/new/fields", { ...issue, id: "new" }))],
    [/"title" is missing or not valid/, member.call("change", { id, to: { title: 7 } })],
    [/"labels" is missing or not valid/, member.call("change", { id, to: { labels: "bug" } })],
    [/cannot have "extra"/, member.call("change", { id, to: { extra: 1 } })],
    [/someone on the team/, member.call("change", { id, to: { assignee: "guest" } })],
    [/Only an admin can delete/, member.call("remove", id)],
    [/up to the team/, guest.call("change", { id, to: { status: "todo" } })],
    [/up to the team/, guest.call("change", { id, to: { title: "Mine now" } })],
    [/unplanned/, guest.call("file", { ...filing, priority: 4 })],
    [/their own issues/, guest.save({ op: "delete", key: `issues/${id}/description` })],
    [/your own name/, guest.save(note("guest"))],
    [/your own name/, admin.save(note("member", "Forged"))],
    [/someone else's/, guest.save({ op: "delete", key: `issues/${id}/comments/1` })],
    [
      /signed in with/,
      guest.save(put("people/guest", { id: "guest", name: "Guest", role: "admin" })),
    ],
    [/kind value/, guest.save(asDocument(put(key, issue)))],
    [/kind value/, member.save(remade({ op: "assign", key, value: issue }))],
    [/kind value/, guest.save({ op: "assign", key: `${own}comments/1`, value: signed })],
    [
      /kind value/,
      member.save(asDocument(put("people/member", await member.get("people/member")))),
    ],
    [/kind value/, admin.save(asDocument(put("project", { name: "Website" })))],
    [/kind value/, admin.save(remade({ op: "add", key: "lastNumber", amount: 9999 }))],
    [/kind rich_text/, guest.save(remade(put(`${own}description`, { x: 1 })))],
    [
      /kind rich_text/,
      guest.save(remade({ op: "splice", key: `${own}description`, pos: 0, text: "x" })),
    ],
    [/only change their own/, guest.save(remade(put(key, issue)))],
    [/your own name/, guest.call("reword", rewording)],
    [/no comment/, member.call("reword", { ...rewording, key })],
    [/no such project/, api("member", "NEW").call("file", { ...filing })],
  ];
  for (const [reason, answer] of refusals)
    assert.match((await answer).detail ?? "accepted", reason);
  assert.deepEqual(await member.issue(id), issue);

  const room = "projects/WEB";
  const beyondRights = await Promise.all([
    guest.request("GET", "cells", { room: "projects/APP" }),
    api("newcomer").request("GET", "cells", { room }),
    member.save(put("project", { name: "Renamed" })),
    member.request("DELETE", "rooms", { room }),
    member.request("POST", "operations", {}, { claim: { room } }),
    guest.request(
      "POST",
      "operations",
      {},
      { invite: { rights: { read: [room] }, lasts_micros: 1e9, uses: 1 } },
    ),
  ]);
  assert.deepEqual(
    beyondRights.map(({ status }) => status),
    [404, 404, 403, 403, 403, 403],
  );
});

test("an issue is moved with the mouse and the keyboard, within the workflow, and undone", async (t) => {
  const hub = api("member");
  const { id } = await hub.file("Mover one");
  await hub.file("Mover two", { status: "todo" });
  const { page, card, sees, saved } = await signIn(t, "Member", "/WEB?q=mover");
  const drag = async (from, to) => {
    await from.hover();
    await page.mouse.down();
    await page.mouse.move(to.x, to.y, { steps: 4 });
    await page.locator('[data-over="true"]').waitFor();
    await page.mouse.up();
  };

  await card("To do", "Mover two").waitFor();
  await drag(card("Backlog", "Mover one"), await pointIn(page.locator(".column").last()));
  await sees("cannot go from Backlog to Done");
  await drag(card("Backlog", "Mover one"), await pointIn(card("To do", "Mover two"), 0.2));
  await card("To do", "Mover one").waitFor();
  assert.deepEqual(await titles(page, "To do"), ["Mover one", "Mover two"]);

  await card("To do", "Mover one").focus();
  await page.keyboard.press("Shift+ArrowDown");
  assert.deepEqual(await titles(page, "To do"), ["Mover two", "Mover one"]);
  for (const key of ["k", "j", "a", "4", "Shift+ArrowRight", "Shift+ArrowRight"]) {
    await page.keyboard.press(key);
  }
  await card("In review", "Mover one").waitFor();
  for (const key of ["Control+z", "Control+z", "Control+Shift+z"]) await page.keyboard.press(key);
  await card("In progress", "Mover one").waitFor();
  await saved();
  const { status, priority, assignee } = await hub.issue(id);
  assert.deepEqual([status, priority, assignee], ["doing", 4, "member"]);

  // Neither an undo nor a redo takes back what another has done since.
  const theirs = (to, from) => api("reviewer").call("change", { id, to, from });
  for (const [keys, priority, words] of [
    [["1"], 2, "Not undone."],
    [["1", "Control+z"], 3, "Not redone."],
  ]) {
    await card("In progress", "Mover one").focus();
    for (const key of keys) await page.keyboard.press(key);
    await saved();
    await theirs({ priority });
    await page.keyboard.press(keys.length > 1 ? "Control+Shift+z" : "Control+z");
    await sees(`${words} Someone else has changed the priority`);
    await saved();
    assert.equal((await hub.issue(id)).priority, priority);
  }
  for (const label of ["docs", "bug"]) await theirs({ labels: [label] }, { labels: [] });
  assert.deepEqual((await hub.issue(id)).labels, ["bug", "docs"]);

  await page.keyboard.press("?");
  await page.getByRole("dialog", { name: "Keyboard shortcuts" }).waitFor();
});

test("on a phone, a long press moves an issue", async (t) => {
  await api("member").file("Pressed");
  const { page, card } = await signIn(t, "Member", "/WEB?q=pressed", PHONE);
  const tools = await page.context().newCDPSession(page);
  const touch = (type, ...touchPoints) =>
    tools.send("Input.dispatchTouchEvent", { type, touchPoints });
  const from = await pointIn(card("Backlog", "Pressed"));
  await touch("touchStart", from);
  await page.locator(".lifted").waitFor();
  await touch("touchMove", { x: 350, y: from.y });
  await page.locator('.column[data-over="true"]', { hasText: "To do" }).waitFor();
  await touch("touchEnd");
  await card("To do", "Pressed").waitFor();
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
});

test("the app loads offline, and an issue that is filed there gets its number later", async (t) => {
  const device = await signIn(t, "Member", "/WEB", { serviceWorkers: "allow" });
  const { page, card, field, button, says, sees } = device;
  await card("Backlog", "Translate the help centre").waitFor();
  await page.evaluate(() => navigator.serviceWorker.ready.then(() => {}));
  await device.goOffline();
  await page.reload();

  await button("New issue").click();
  await field("Title").fill("Written in a tunnel");
  await field("Description").fill("Dark");
  await button("File issue").click();
  await card("Backlog", /No number yet.*Not on the hub yet.*tunnel/).click();
  await field("Description").click();
  await page.keyboard.type("ness");
  await comment(device, "Still here");
  await says("Offline · 6 on this device");
  await page.reload();
  await sees("Still here");

  const { number } = await api("reviewer").file("Written meanwhile");
  await device.goOnline();
  await device.saved();
  await card("Backlog", new RegExp(`^WEB-${number + 1} Written in a tunnel`)).waitFor();
  const id = new URL(page.url()).searchParams.get("issue");
  assert.match(JSON.stringify(await api("admin").get(`issues/${id}/description`)), /"Darkness/);
  assert.equal(await page.locator(".alert").count(), 0);
});

test("two people write one issue, and an earlier version is viewed and restored", async (t) => {
  const { id } = await api("member").file("Together", { description: "First <b>words</b>" });
  const member = await signIn(t, "Member", `/WEB?issue=${id}`);
  const reviewer = await signIn(t, "Reviewer", `/WEB?issue=${id}`);

  await member.field("Description").click();
  await member.button("Bold").click();
  await member.page.keyboard.type(" and more");
  await reviewer.page.locator(".prose strong", { hasText: "and more" }).waitFor();
  await reviewer.page.locator(".syncline-caret", { hasText: "Member" }).waitFor();
  await member.field("Title").fill("Renamed");
  await comment(member, "<img src=x> is text");
  await reviewer.sees("<img src=x> is text");

  const file = { name: "pixel.png", mimeType: "image/png", buffer: PIXEL };
  await member.page.locator("[type=file]").setInputFiles(file);
  await reviewer.page.waitForFunction(() => document.querySelector(".thumbnail img")?.naturalWidth);
  const [download] = await Promise.all([
    reviewer.page.waitForEvent("download"),
    reviewer.button(`pixel.png ${PIXEL.length} B`).click(),
  ]);
  assert.deepEqual(readFileSync(await download.path()), PIXEL);

  await reviewer.button("History").click();
  await reviewer.sees("Member renamed this issue to “Renamed”");
  await reviewer.button("View").last().click();
  assert.equal(await reviewer.page.locator(".version .prose").textContent(), "First <b>words</b>");
  await reviewer.button("Restore this title and description").click();
  await member.card("Backlog", "Together").waitFor();
  assert.equal(await member.field("Description").locator("strong").count(), 0);
  await member.sees("<img src=x> is text");
});

test("changes to different fields merge, and a refused one comes back to be fixed or dropped", async (t) => {
  const hub = api("reviewer");
  const { id } = await hub.file("Contested", { status: "doing" });
  const device = await signIn(t, "Member", `/WEB?issue=${id}`);
  const { page, field, button, choose, sees } = device;
  await field("Title").waitFor();
  await device.goOffline();
  await field("Title").fill("My title");
  await field("Title").press("Enter");
  await choose("Status", "In review");
  await choose("Priority", "High");
  await hub.call("change", {
    id,
    to: { title: "Their title", status: "backlog", labels: ["bug"] },
  });

  await device.goOnline();
  await sees("The hub has refused 2 changes");
  await page.reload();
  await button("Review").click();
  await sees("Someone else has changed the title meanwhile.");
  await sees("Someone else has changed the status meanwhile.");
  assert.equal(await field("What you wrote").inputValue(), "My title");
  await button("Discard").last().click();
  await button("Use mine").first().click();
  await page.locator(".alert").waitFor({ state: "detached" });
  await device.saved();
  const { title, status, priority, labels } = await hub.issue(id);
  assert.deepEqual([title, status, priority, labels], ["My title", "backlog", 3, ["bug"]]);
});

test("a half-typed title and a comment's edit outlive their panel, a reload and a deletion", async (t) => {
  const hub = api("admin");
  const { id } = await hub.file("Interrupted");
  const device = await signIn(t, "Member", `/WEB?q=interrupted&issue=${id}`);
  const { page, field, button, card, sees } = device;
  await comment(device, "First try (https://example.invalid/a?b=1), javascript:alert(1)");
  assert.equal(
    await page.locator(".comment a").getAttribute("href"),
    "https://example.invalid/a?b=1",
  );
  await button("Edit comment").click();
  await page.keyboard.press("Control+a");
  await page.keyboard.type("Second try");
  await button("History").click();
  await button("Comments").click();
  await field("Your comment").press("Escape");
  await card("Backlog", "Interrupted").click();
  await device.saved();
  await field("Title").fill("Interrupted agai");
  await page.reload();
  await sees("This title is not saved yet.");
  assert.equal(await field("Title").inputValue(), "Interrupted agai");
  assert.equal(await field("Your comment").inputValue(), "Second try");

  await hub.call("remove", id);
  assert.equal(await field("The title that you were writing").inputValue(), "Interrupted agai");
  assert.equal(await field("Your edit of a deleted comment").inputValue(), "Second try");
});

test("an offline edit of a comment comes back if that was edited elsewhere, or removed", async (t) => {
  const hub = api("member");
  const { id } = await hub.file("Reworded");
  const keys = ["edited", "removed", "quiet"].map((name) => `issues/${id}/comments/${name}`);
  const note = (key, at) => ({ op: "put", key, value: { author: "member", at, text: "Old" } });
  await hub.save(keys.map(note));
  const device = await signIn(t, "Member", `/WEB?issue=${id}`);
  const { page, field, button, sees } = device;
  await sees("Old");
  await device.goOffline();
  for (const [index, text] of [
    [0, "Mine"],
    [1, "Rescued"],
    [2, "Once"],
    [2, "Twice"],
  ]) {
    await button("Edit comment").nth(index).click();
    await field("Your comment").fill(text);
    await button("Save").click();
  }
  await hub.call("reword", { key: keys[0], from: "Old", to: "From the phone" });
  await api("admin").save({ op: "delete", key: keys[1] });

  await device.goOnline();
  await sees("The hub has refused 2 changes");
  await device.saved();
  const texts = () => Promise.all(keys.map(async (key) => (await hub.get(key))?.text));
  assert.deepEqual(await texts(), ["From the phone", undefined, "Twice"]);
  await button("Review").click();
  await sees("The comment has been edited elsewhere.");
  await button("Use mine").click();
  await button("Post as a new comment").click();
  await page.locator(".alert").waitFor({ state: "detached" });
  await device.saved();
  assert.deepEqual(await texts(), ["Mine", undefined, "Twice"]);
  assert.deepEqual(await page.locator(".comment > p").allTextContents(), [
    "Mine",
    "Twice",
    "Rescued",
  ]);
});

test("what was written in a deleted issue is kept, and an admin restores the issue", async (t) => {
  const { id, number } = await api("member").file("Doomed", { description: "Old." });
  const member = await signIn(t, "Member", `/WEB?issue=${id}`);
  const admin = await signIn(t, "Admin", `/WEB?issue=${id}`);
  await member.field("Description").click();
  await member.goOffline();
  await member.page.keyboard.type(" Hard-wom");
  await member.page.keyboard.press("Backspace");
  await member.page.keyboard.type("n 😀\nthoughts");
  await comment(member, "A comment to keep");
  await member.field("Write a comment").fill("Half a thought");
  await admin.button("Delete issue").click();
  await admin.button("Delete").click();
  await admin.page.getByRole("link", { name: "Activity" }).click();
  await admin.sees(`Admin deleted WEB-${number}`);

  await member.goOnline();
  await member.sees("The hub has refused 2 changes");
  await member.saved();
  assert.equal(
    await member.field("The comment that you were writing").inputValue(),
    "Half a thought",
  );
  await member.button("Review").click();
  const kept = await member.field("What you wrote").evaluateAll((all) => all.map((it) => it.value));
  assert.deepEqual(kept, ["Hard-won 😀\nthoughts", "A comment to keep"]);
  await member.button("File as a new issue").first().click();
  await admin.button("Hard-won 😀").waitFor();

  const deletion = admin.page.getByRole("listitem").filter({ hasText: `deleted WEB-${number}` });
  await deletion.getByRole("button", { name: "Restore" }).click();
  await member.card("Backlog", "Doomed").waitFor();
  await member.sees("The hub has refused 1 change.");
  await member.button("Try again").click();
  await admin.sees(`Member commented on WEB-${number}`);
});

test("an invited guest sees one project, and keeps their unsent words until they are let back in", async (t) => {
  const admin = await signIn(t, "Admin", "/APP/people");
  const invite = async () => {
    await admin.field("Whom it is for").fill("A customer");
    await admin.button("Invite").click();
    const { pathname, hash } = new URL(await admin.field("Invitation link").inputValue());
    return pathname + hash;
  };

  const guest = await signIn(t, "Newcomer", await invite());
  await guest.card("In progress", "Crash when the camera is denied").click();
  const projects = guest.page.getByRole("combobox", { name: "Project" }).getByRole("option");
  assert.deepEqual(await projects.allTextContents(), ["Mobile app"]);
  assert.ok(await guest.page.getByRole("combobox", { name: "Status" }).isDisabled());
  assert.equal(await guest.field("Description").getAttribute("contenteditable"), "false");
  await guest.button("New issue").click();
  await guest.page.getByRole("dialog").getByLabel("Title").fill("Seen by a guest");
  await guest.button("File issue").click();
  await guest.card("Backlog", /APP-7.*Seen by a guest/).click();
  await guest.field("Description").click();
  await guest.goOffline();
  await guest.page.keyboard.type("It blinks");
  await comment(guest, "Twice");

  await admin.button("Remove").click();
  await admin.button("Remove guest").click();
  await admin.button("Remove").waitFor({ state: "detached" });
  await guest.goOnline();
  await guest.sees("No such project");
  await guest.sees("The hub has refused 2 changes");
  await guest.saved();
  await guest.page.reload();
  await guest.button("Review").click();
  await guest.sees("You do not have access to this project any more.");
  assert.equal(await guest.field("What you wrote").last().inputValue(), "Twice");
  await guest.button("Discard").last().click();
  await guest.sees("The hub has refused 1 change.");

  await guest.page.goto(new URL(await invite(), guest.page.url()).href);
  await guest.card("Backlog", "Seen by a guest").click();
  await guest.button("Review").click();
  await guest.button("Try again").click();
  await guest.page.locator(".alert").waitFor({ state: "detached" });
  await guest.saved();
  assert.equal(await guest.field("Description").textContent(), "It blinks");
});

test("search and filters are live, and a long list is scrolled to its end", async (t) => {
  const { page, choose, sees } = await signIn(t, "Reviewer", "/BIG/list");
  await sees(`${LARGE_ISSUES} issues`);
  await page.waitForFunction(() => {
    document.querySelector(".lane").scrollBy(0, 1e6);
    return document.querySelector('[data-issue="000000001"]');
  });
  assert.ok((await page.locator(".row").count()) < 40);

  const search = page.getByRole("searchbox");
  await search.fill("big-77");
  await sees(/^1 issue$/);
  await sees("BIG-77");
  await search.fill("ÉCLAIR straw");
  await choose("Filter by label", "bug");
  await sees("No issues");
  await api("member", "BIG").file("Strawberry éclairs", { labels: ["design"] });
  await api("member", "BIG").file("A straw in the éclair", { labels: ["bug"] });
  await sees(/^1 issue$/);
  assert.deepEqual(await titles(page, "Issues"), ["A straw in the éclair"]);
});

test("an admin adds a project, under a key that is free", async (t) => {
  const { button, field, sees, page } = await signIn(t, "Admin", "/");
  await button("New project").click();
  await field("Name").fill("Operations");
  await field("Key, as in OPS-12").fill("web");
  await button("Add project").click();
  await sees("Another project has the key WEB.");
  await field("Key, as in OPS-12").fill("ops");
  await button("Add project").click();
  await page.waitForURL("**/OPS");
  await sees("No issues");
  assert.deepEqual(await api("member", "OPS").get("project"), { name: "Operations" });
});

test("axe finds no fault of labels or contrast, in light or in dark", async (t) => {
  const { page, card, field, button, sees } = await signIn(t, "Admin", "/WEB");
  await page.evaluate(axe.source);
  const check = async () => {
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      const { violations } = await page.evaluate(() => axe.run({ resultTypes: ["violations"] }));
      const faults = violations.flatMap(({ id, nodes }) =>
        nodes.map(({ html }) => `${id}: ${html}`),
      );
      assert.deepEqual(faults, []);
    }
  };
  await card("In progress", "Checkout fails").click();
  await field("Description").waitFor();
  await check();
  await page.getByRole("link", { name: "List" }).click();
  await button("New issue").click();
  await check();
  await page.keyboard.press("Escape");
  await page.getByRole("link", { name: "People" }).click();
  await sees("Joined");
  await check();
});

test("the command refuses a setting that it cannot follow", () => {
  const { status, stderr } = spawnSync(process.execPath, ["--import=tsx", START, "--issues=many"]);
  assert.deepEqual(
    [status, String(stderr)],
    [1, "--issues must be a whole number up to 1000000\n"],
  );
});
