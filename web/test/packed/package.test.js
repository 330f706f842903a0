// The package as `npm pack` makes it, installed in new projects that have no settings.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { launch, openProfile } from "../support/browser.js";
import { defer, openClient, scratch, startHub } from "../support/hub.js";
import { freePort, startSite } from "../support/program.js";

const web = fileURLToPath(new URL("../..", import.meta.url));
const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));

/** Gives what a program has printed, once it has ended by itself. */
function run(cwd, program, ...args) {
  return new Promise((resolve, reject) => {
    execFile(program, args, { cwd, timeout: 100_000 }, (error, stdout) => {
      if (error) reject(new Error(`${error.message}\n${stdout}`));
      else resolve(stdout);
    });
  });
}

/** The README's first script, which leaves what it has seen in `result`. */
function quickStart(hub, token) {
  const [, script] = /```js\n(.*?)```/s.exec(readFileSync(join(web, "README.md"), "utf8"));
  const named = script
    .replace("ws://127.0.0.1:7420", hub)
    .replace(/^room\.get/m, "const body = $&")
    .replace(/^room\.drafts/m, "const drafts = $&");
  assert.ok(named.includes(hub), "the script must use the test's hub");
  return `const token = ${JSON.stringify(token)};
${named}const result = JSON.stringify({ outcome, body, drafts });
`;
}

/** Gives the quick start to `execute` with a new hub, and checks its result and the hub's room. */
async function checkQuickStart(t, execute) {
  const hub = await startHub(t, { keys: true });
  const token = hub.token("ann", "--write", "*");
  assert.deepEqual(JSON.parse(await execute(quickStart(hub.url, token))), {
    outcome: { status: "accepted", epoch: 1 },
    body: "Hello",
    drafts: [],
  });
  const room = await (await openClient(t, { hub: hub.url, token })).room("team/notes");
  await room.sync();
  assert.deepEqual(Object.fromEntries(room.entries()), { body: "Hello", likes: 1, title: "Plan" });
}

let packed;
let tarball;
before(async () => {
  packed = mkdtempSync(join(tmpdir(), "syncline-"));
  const report = await run(web, "npm", "pack", "--json", "--pack-destination", packed);
  tarball = join(packed, JSON.parse(report)[0].filename);
});
after(() => rmSync(packed, { recursive: true, force: true }));

/** A new project with the package, and with tools at the versions that are installed here. */
async function newProject(t, ...tools) {
  const project = scratch(t);
  writeFileSync(join(project, "package.json"), '{ "private": true, "type": "module" }');
  const pinned = tools.map(
    (name) => `${name}@${readJson(web, "node_modules", name, "package.json").version}`,
  );
  const quiet = ["--prefer-offline", "--no-audit", "--no-fund"];
  await run(project, "npm", "install", ...quiet, tarball, ...pinned);
  return project;
}

test("in a new Node project", async (t) => {
  const project = await newProject(t);
  const installed = join(project, "node_modules/syncline");
  const { exports, peerDependencies } = readJson(installed, "package.json");

  await t.test("every export is there, and no peer has come along", () => {
    const files = Object.values(exports).flatMap((to) => (to.types ? Object.values(to) : [to]));
    for (const file of [...files, "README.md", "LICENSE"])
      assert.ok(existsSync(join(installed, file)), file);
    for (const peer of Object.keys(peerDependencies)) {
      assert.ok(!existsSync(join(project, "node_modules", peer)), peer);
    }
  });

  await t.test("the quick start runs, and the process exits", (t) =>
    checkQuickStart(t, (script) => {
      writeFileSync(join(project, "main.js"), `${script}console.log(result);`);
      return run(project, process.execPath, "main.js");
    }),
  );

  await t.test("tsc --strict accepts the quick start, and catches a misuse", async () => {
    const misuse = '// @ts-expect-error\nroom.edit((tx) => tx.add("likes", "one"));';
    writeFileSync(join(project, "main.ts"), quickStart("ws://127.0.0.1:7420", "token") + misuse);
    for (const module of ["nodenext", "preserve"]) {
      const flags = ["--strict", "--noEmit", "--target", "es2022", "--module", module];
      assert.equal(await run(project, join(web, "node_modules/.bin/tsc"), ...flags, "main.ts"), "");
    }
  });
});

const PEERS = ["react", "react-dom", "@codemirror/state", "@codemirror/view"];

const BINDINGS = `
import { EditorView } from "@codemirror/view";
import { createElement } from "react";
import { createRoot } from "react-dom/client";
import { Client } from "syncline";
import { sharedText } from "syncline/codemirror";
import { useCell } from "syncline/react";

const room = await (await Client.open({ store: "notes" })).room("notes");
new EditorView({ parent: document.body, extensions: sharedText(room, "body") });
const Body = () => createElement("output", null, useCell(room, "body"));
createRoot(document.body.appendChild(document.createElement("main"))).render(createElement(Body));
`;

test("in a new Vite project", async (t) => {
  const project = await newProject(t, "vite", ...PEERS);
  const vite = join(project, "node_modules/vite/bin/vite.js");
  const page = '<!doctype html><script type="module" src="/main.js"></script>';
  writeFileSync(join(project, "index.html"), page);
  const browser = await launch();
  defer(t, () => browser.close());

  const write = (script) => {
    const show = 'document.body.appendChild(document.createElement("output")).append(result);';
    writeFileSync(join(project, "main.js"), script + show);
  };
  const open = async (t, command) => {
    const listen = ["--host", "127.0.0.1", "--port", String(await freePort())];
    const site = await startSite(t, [vite, command, ...listen], { cwd: project });
    return (await openProfile(t, browser, site)).openTab();
  };
  const visit = async (t, command) => (await open(t, command)).textContent("output");

  await t.test("the quick start runs from the development server", (t) =>
    checkQuickStart(t, (script) => {
      write(script);
      return visit(t, "dev");
    }),
  );

  await t.test("the quick start runs from a build", (t) =>
    checkQuickStart(t, async (script) => {
      write(script);
      await run(project, process.execPath, vite, "build");
      return visit(t, "preview");
    }),
  );

  await t.test("what is typed in CodeMirror shows in React", async (t) => {
    writeFileSync(join(project, "main.js"), BINDINGS);
    const page = await open(t, "dev");
    await page.getByRole("textbox").pressSequentially("Hello");
    await page.locator("output", { hasText: "Hello" }).waitFor();
  });
});
