// Times the tracker in Chromium with a large project, on a hub and a browser profile of their own.
// It prints the median and the worst of each case. Nothing is asserted, since machines differ.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { chromium, type Page } from "playwright-core";
import { command, wholeNumber } from "../../launch";
import { TRACKER } from "./build";

const SEARCH = "fix invoice";
const SCROLL_FRAMES = 600;
const SCROLL_PIXELS_PER_FRAME = 60;

function report(name: string, milliseconds: number[]): void {
  const sorted = milliseconds.toSorted((one, other) => one - other);
  const [median, worst] = [sorted[sorted.length >> 1], sorted.at(-1)].map((it) =>
    it?.toFixed(0).padStart(6),
  );
  console.log(`${name.padEnd(48)} median ${median} ms   worst ${worst} ms   of ${sorted.length}`);
}

async function repeat<T>(times: number, measure: (round: number) => Promise<T>) {
  const all = [];
  for (let round = 0; round < times; round++) all.push(await measure(round));
  return all;
}

/** From the start of the page's load until it has drawn the board's cards. */
async function untilBoard(page: Page): Promise<number> {
  const drawn = await page.waitForFunction(
    () => document.querySelector(".card") && performance.now(),
    undefined,
    { timeout: 300_000 },
  );
  return Number(await drawn.jsonValue());
}

/** Each is from a key going down. */
interface KeyTimes {
  /** Until the next frame begins. */
  frame: number;
  /** Until that is drawn, and the tasks that were waiting have run, such as changed queries. */
  drawn: number;
  /** Until the frame after that is drawn, which has those queries' results. */
  settled: number;
}

async function timeKey(page: Page, key: string): Promise<KeyTimes> {
  await page.evaluate(`window.timed = new Promise((resolve) => {
    addEventListener("keydown", async function start({ key, timeStamp }) {
      if (key === "Shift") return;
      removeEventListener("keydown", start, true);
      const until = (wait) => new Promise((done) => wait(() => done(performance.now() - timeStamp)));
      const [frame, drawn] = [await until(requestAnimationFrame), await until(setTimeout)];
      await until(requestAnimationFrame);
      resolve({ frame, drawn, settled: await until(setTimeout) });
    }, true);
  }), undefined`);
  await page.keyboard.press(key);
  return page.evaluate("timed");
}

/** Each key is left to finish, so each starts a search. */
async function timeSearch(page: Page, view: string): Promise<void> {
  await page.getByRole("searchbox").focus();
  const times = await repeat(SEARCH.length, (at) => timeKey(page, SEARCH.charAt(at)));
  report(
    `A key in the ${view}'s search, until its frame`,
    times.map(({ frame }) => frame),
  );
  report(
    `The same, until the ${view} shows the results`,
    times.map(({ settled }) => settled),
  );
  await page.getByRole("searchbox").selectText();
  await timeKey(page, "Backspace");
}

async function timeMoves(page: Page): Promise<void> {
  await page.locator(".card").first().focus();
  const times = await repeat(20, async (round) => {
    const [key, column] = round % 2 ? ["ArrowLeft", "Backlog"] : ["ArrowRight", "To do"];
    const { drawn } = await timeKey(page, `Shift+${key}`);
    await page.locator(`[aria-label="${column}"] :focus`).waitFor();
    return drawn;
  });
  report("A move, until it is drawn", times);
}

async function timeScrolling(page: Page, view: string): Promise<void> {
  const frames: number[] = await page.evaluate(`(async () => {
    const [frames, frame] = [[], () => new Promise(requestAnimationFrame)];
    for (let last = await frame(); frames.length < ${SCROLL_FRAMES}; ) {
      document.querySelector(".lane").scrollBy(0, ${SCROLL_PIXELS_PER_FRAME});
      const now = await frame();
      frames.push(now - last);
      last = now;
    }
    return frames;
  })()`);
  report(`A frame while the ${view} scrolls`, frames);
}

async function measure(url: string, profile: string): Promise<void> {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const args = ["--disable-gpu", "--disable-quic"];
  const browser = await chromium.launchPersistentContext(profile, {
    executablePath,
    args,
    viewport: { width: 1280, height: 800 },
  });
  try {
    const page = await browser.newPage();
    await page.goto(`${url}BIG`);
    await page.getByRole("button", { name: /^Member/ }).click();
    report("First load, with no issue on the device", [await untilBoard(page)]);
    const saved = () => page.getByText("Saved to the hub").waitFor();
    await saved();
    report("Reopening", await repeat(5, () => page.reload().then(() => untilBoard(page))));
    await saved();
    await timeMoves(page);
    for (const view of ["Board", "List"]) {
      await page.getByRole("link", { name: view }).click();
      await timeSearch(page, view.toLowerCase());
      await timeScrolling(page, view.toLowerCase());
    }
  } finally {
    await browser.close();
  }
}

command(async () => {
  const { values } = parseArgs({ options: { issues: { type: "string", default: "50000" } } });
  const issues = wholeNumber("issues", values.issues, 1_000_000);
  const folder = mkdtempSync(join(tmpdir(), "tracker-measure-"));
  const flags = ["--port=0", `--data=${folder}`, `--issues=${issues}`];
  if (!process.env.SYNCLINE_BIN) flags.push("--release");
  const tracker = spawn(process.execPath, ["--import=tsx", join(TRACKER, "start.ts"), ...flags], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = once(tracker, "exit");
  try {
    for await (const line of createInterface(tracker.stdout)) {
      const [, url] = /^Open (\S+)/.exec(line) ?? [];
      if (url) return await measure(url, join(folder, "profile"));
    }
    throw new Error("The tracker has ended without serving its page.");
  } finally {
    tracker.kill();
    await ended;
    rmSync(folder, { recursive: true });
  }
});
