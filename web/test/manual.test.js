// The manual's TypeScript and JavaScript, as it stands in the Markdown. `runtime/tests/manual` says
// what the labels of fences mean, and checks all other blocks.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { launch, openProfile } from "./support/browser.js";
import { defer, scratch, startHub } from "./support/hub.js";
import { freePort, startSite } from "./support/program.js";

const web = fileURLToPath(new URL("..", import.meta.url));
const root = dirname(web);

function blocksOf(page) {
  const source = readFileSync(join(root, page), "utf8");
  return [...source.matchAll(/^```(\w+) ?([^\n]*)\n(.*?)^```$/gms)].map((match) => {
    const [, language, name, text] = match;
    return { language, name, text, line: source.slice(0, match.index).split("\n").length };
  });
}

function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

/** Gives all that a command has printed. */
function sh(cwd, command) {
  const settings = { npm_config_prefer_offline: "true", npm_config_update_notifier: "false" };
  const options = { cwd, encoding: "utf8", timeout: 100_000, env: { ...process.env, ...settings } };
  const { status, stdout } = spawnSync("sh", ["-c", `exec 2>&1; ${command}`], options);
  assert.equal(status, 0, `${command}\n${stdout}`);
  return stdout;
}

test("every sample passes tsc --strict against the built package", (t) => {
  const folder = scratch(t);
  const samples = join(folder, "samples");
  mkdirSync(join(samples, "node_modules"), { recursive: true });
  symlinkSync(web, join(samples, "node_modules/syncline"));
  symlinkSync(join(web, "node_modules"), join(folder, "node_modules"));

  const files = [join(web, "test/support/manual.d.ts")];
  const pages = sh(
    root,
    "git ls-files --cached --others --exclude-standard 'docs/*.md' '*README.md'",
  );
  for (const page of pages.trim().split("\n")) {
    for (const { language, name, text, line } of blocksOf(page)) {
      if (!["ts", "tsx", "js"].includes(language)) continue;
      // Blank lines make an error's line that of the page. Of two versions of a file, imports get the first.
      const named = join(samples, page, name);
      const file =
        name && !files.includes(named) ? named : join(samples, page, `${line}.${language}`);
      write(file, "\n".repeat(line) + text);
      files.push(file);
    }
  }
  assert.ok(files.length > 1, "no sample was found");

  const compilerOptions = {
    strict: true,
    checkJs: true,
    noEmit: true,
    skipLibCheck: true,
    target: "es2023",
    module: "preserve",
    moduleDetection: "force",
    jsx: "react-jsx",
    types: ["node"],
  };
  write(join(samples, "tsconfig.json"), JSON.stringify({ compilerOptions, files }));
  assert.equal(sh(samples, "../node_modules/.bin/tsc"), "");
});

test("the first app in TypeScript does what its page shows, from an empty folder", async (t) => {
  const folder = scratch(t);
  const [packed, app] = [join(folder, "syncline/web"), join(folder, "todo")];
  for (const path of [packed, app]) mkdirSync(path, { recursive: true });
  execFileSync("npm", ["pack", "--pack-destination", packed], { cwd: web, stdio: "ignore" });

  const blocks = blocksOf("docs/start/typescript.md");
  const rules = join(app, "rules.js");
  write(rules, blocks.find(({ name }) => name === "rules.js").text);
  const hub = await startHub(t, { flags: ["--rules", rules] });

  for (const { language, name, text } of blocks) {
    const local = text.replaceAll("ws://127.0.0.1:7420", hub.url);
    if (name) write(join(app, name), local);
    if (language !== "console") continue;
    for (const [, command, shown] of local.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm)) {
      const parts = shown.split("…").map((part) => part.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
      assert.match(sh(app, command), new RegExp(`^${parts.join(".*")}$`, "s"));
    }
  }

  await t.test("its page shows that list in a browser, and adds to it", async (t) => {
    write(join(app, "index.html"), '<!doctype html><script type="module" src="/main.ts"></script>');
    const vite = join(web, "node_modules/vite/bin/vite.js");
    const listen = ["--host", "127.0.0.1", "--port", String(await freePort())];
    const site = await startSite(t, [vite, "dev", ...listen], { cwd: app });
    const browser = await launch();
    defer(t, () => browser.close());
    const page = await (await openProfile(t, browser, site)).openTab();
    await page.getByRole("textbox").fill("Call home");
    await page.keyboard.press("Enter");
    await page.locator("pre", { hasText: "Buy tea Call home Fix the door" }).waitFor();
  });
});
