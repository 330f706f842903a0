// What every store must do. A case gets `open`, which opens the same store each time, for writing.

import {
  bytes,
  cellsOf,
  contentsOf,
  failure,
  holds,
  nameOf,
  noise,
  same,
  streamOf,
  write,
} from "./store-model.js";

const NOTHING = new Uint8Array();
const HOUR = 3_600_000;

async function reopen(store, open) {
  await store.close();
  return open();
}

/** Runs `work` with the clock this far ahead. */
async function later(milliseconds, work) {
  const RealDate = Date;
  globalThis.Date = class extends RealDate {
    static now = () => RealDate.now() + milliseconds;
    constructor(time = Date.now()) {
      super(time);
    }
  };
  try {
    return await work();
  } finally {
    globalThis.Date = RealDate;
  }
}

export const storeSuite = {
  async "heads are replaced and records appended, across openings"(open) {
    let store = await open();
    same([await store.heads(), await store.load("a")], [[], []]);
    await store.commit([write("a", "1", "x=1"), write("a/b", "1", "y=1")]);
    await store.commit([]);
    await store.commit([write("a", "2"), write("é😀", "")]);
    store = await reopen(store, open);
    await store.commit([write("a", "3", "x=2")]);
    const expected = { a: ["3", "x=1", "x=2"], "a/b": ["1", "y=1"], "é😀": [""] };
    same(await contentsOf(store), expected);
    same(await contentsOf(await reopen(store, open)), expected);
  },

  async "a view is stored without the rest of its buffer"(open) {
    const store = await open();
    const buffer = bytes("..head..x=1..");
    await store.commit([
      { room: "a", head: buffer.subarray(2, 6), record: buffer.subarray(8, 11) },
    ]);
    buffer.fill(0);
    same(await contentsOf(store), { a: ["head", "x=1"] });
  },

  async "records follow the room and not its history"(open) {
    let store = await open();
    await store.commit([write("quiet", "q", "kept=1")]);
    const expected = {};
    for (let count = 0; count < 150; count++) {
      const [key, value] = [`k${count % 3}`, `${count}`.padEnd(20_000, ".")];
      expected[key] = value;
      await store.commit([write("busy", `${count}`, `${key}=${value}`)]);
      if (count % 7 === 0) {
        store = await reopen(store, open);
        same(cellsOf(await store.load("busy")), expected);
      }
    }
    store = await reopen(store, open);
    const records = await store.load("busy");
    same(cellsOf(records), expected);
    holds(records.length < 25, `${records.length} records are few`);
    same((await contentsOf(store)).quiet, ["q", "kept=1"]);
  },

  async "a growing room is folded at an amortised cost"(open, codec) {
    let [written, folded] = [0, 0];
    const store = await open({
      ...codec,
      fold(records) {
        folded += records.reduce((sum, record) => sum + record.length, 0);
        return codec.fold(records);
      },
    });
    for (let count = 0; count < 100; count++) {
      await store.commit([write("a", "", `k${count}=`.padEnd(50_000, "."))]);
      written += 50_000;
    }
    same(Object.keys(cellsOf(await store.load("a"))).length, 100);
    holds(folded > 0 && folded < 4 * written, `folding ${folded} of ${written} bytes is amortised`);
  },

  async "a failing fold loses nothing"(open, codec) {
    let tries = 0;
    const fold = () => holds(++tries < 0, "folding works");
    const store = await open({ ...codec, fold });
    for (let count = 0; count < 20; count++) {
      await store.commit([write("a", "", `k${count}=`.padEnd(50_000, "."))]);
    }
    same((await (await reopen(store, open)).load("a")).length, 20);
    holds(tries > 0 && tries < 5, `${tries} tries back off`);
  },

  async "closing waits for a commit, and refuses later calls"(open) {
    const store = await open();
    const commit = store.commit([write("a", "1", "x=1")]);
    await Promise.all([store.close(), store.close()]);
    same(await contentsOf(await open()), { a: ["1", "x=1"] });
    await commit;
    for (const call of [store.commit([]), store.load("a"), store.blobs.list("a")].map(failure)) {
      same((await call).code, "closed");
    }
  },

  async "an added blob is read back by any range, in its room only"(open) {
    let store = await open();
    const content = noise(2_500_000);
    const blob = await store.blobs.add("a", streamOf(content), content.length);
    same(blob, nameOf(content));
    store = await reopen(store, open);
    const ranges = [0, 5, 262_144, 1_048_575, 2_499_999, 2_500_000, 3e6].flatMap((offset) =>
      [1, 262_144, 3e6].map((length) => [offset, length]),
    );
    for (const [offset, length] of ranges) {
      same(
        await store.blobs.get("a", blob, offset, length),
        content.slice(offset, offset + length),
      );
    }
    same(await store.blobs.get("b", blob, 0, 1), undefined);
    same([await store.blobs.list("a"), await store.blobs.list("b")], [[blob], []]);
  },

  async "an empty blob is a blob, and adding one twice keeps one"(open) {
    const { blobs } = await open();
    const add = (content) => blobs.add("a", streamOf(content), 9);
    const [empty, one, twin] = await Promise.all([NOTHING, noise(9), noise(9)].map(add));
    same(one, twin);
    same((await blobs.list("a")).sort(), [empty, one].sort());
    same(await blobs.get("a", empty, 0, 9), NOTHING);
    same(await blobs.get("a", one, 0, 9), noise(9));
    same(await blobs.put("b", empty, 0, NOTHING, 0), "whole");
  },

  async "any room's name is safe for blobs"(open) {
    const { blobs } = await open();
    const rooms = ["..", "../../x", "a/b", "A/B", "CON", "incoming", "é😀", "x".repeat(1000)];
    const expected = [];
    for (const room of rooms)
      expected.push([room, [await blobs.add(room, streamOf(bytes(room)), 1e4)]]);
    same((await blobs.unused(0)).sort(), expected.sort());
  },

  async "a failed addition leaves nothing, and cancels its stream"(open) {
    const store = await open();
    let cancelled = 0;
    const source = (pull) => new ReadableStream({ pull, cancel: () => void cancelled++ });
    const endless = source((controller) => controller.enqueue(noise(500_000)));
    same((await failure(store.blobs.add("a", endless, 1_600_000))).code, "too_large");
    const words = source((controller) => controller.enqueue("text"));
    same((await failure(store.blobs.add("a", words, 99))).code, "invalid_argument");
    const reason = new Error("the source broke");
    const broken = source((controller) => controller.error(reason));
    holds((await failure(store.blobs.add("a", broken, 99))) === reason, "its error passes");
    const stalled = failure(
      store.blobs.add(
        "a",
        source(() => {}),
        99,
      ),
    );
    const { blobs } = await reopen(store, open);
    same([(await stalled).code, cancelled, await blobs.list("a")], ["closed", 3, []]);
  },

  async "a download goes on from what is held, across openings"(open) {
    let store = await open();
    const content = noise(1_500_000);
    const blob = nameOf(content);
    const put = (from, to) => store.blobs.put("a", blob, from, content.subarray(from, to), 2e6);
    same([await put(0, 0), await put(10, 20), await store.blobs.list("a")], [0, 0, []]);
    same([await put(0, 100), await put(0, 100), await put(200, 300)], [100, 100, 100]);
    same(
      [await store.blobs.get("a", blob, 0, 1), await store.blobs.list("a")],
      [undefined, [blob]],
    );
    store = await reopen(store, open);
    same([await put(0, 0), await put(100, 1_200_000)], [100, 1_200_000]);
    same([await put(1_200_000), await put(0, 100), await put(0, 0)], ["whole", "whole", "whole"]);
    same(await store.blobs.get("a", blob, 0, 2e6), content);
  },

  async "an addition completes a download that has begun"(open) {
    const { blobs } = await open();
    const blob = nameOf(noise(100));
    await blobs.put("a", blob, 0, noise(10), 100);
    await blobs.add("a", streamOf(noise(100)), 100);
    same(
      [await blobs.put("a", blob, 10, noise(10), 100), await blobs.list("a")],
      ["whole", [blob]],
    );
    same([await blobs.remove("a", blob, 0), await blobs.list("a")], [true, []]);
  },

  async "other bytes than a blob's name says are dropped"(open) {
    const { blobs } = await open();
    const blob = nameOf(noise(100));
    same(await blobs.put("a", blob, 0, noise(101), 100), "mismatch");
    same(await blobs.put("a", blob, 0, noise(50), 100), 50);
    same(await blobs.put("a", blob, 50, noise(50), 100), "mismatch");
    same(await blobs.list("a"), []);
    same(await blobs.put("a", blob, 0, noise(100), 100), "whole");
  },

  async "a room's quota counts each blob as whole, and is freed by removal"(open) {
    const { blobs } = await open();
    const begin = (room, size) => blobs.put(room, nameOf(noise(size)), 0, noise(1), 100);
    same([await begin("a", 60), await begin("a", 41), await begin("b", 41)], [1, "no_space", 1]);
    await blobs.add("a", streamOf(noise(30)), 100);
    same([await begin("a", 11), await begin("a", 10)], ["no_space", 1]);
    await blobs.remove("a", nameOf(noise(60)), 0);
    same(await begin("a", 41), 1);
  },

  async "a blob is removed only while it is unused"(open) {
    const { blobs } = await open();
    const [idle, read, asked, part] = [1, 2, 3, 4].map((size) => nameOf(noise(size)));
    for (const size of [1, 2, 3]) await blobs.add("a", streamOf(noise(size)), 9);
    await blobs.put("a", part, 0, noise(1), 99);
    same([await blobs.unused(HOUR), await blobs.remove("a", idle, HOUR)], [[], false]);
    await later(2 * HOUR, async () => {
      await blobs.get("a", read, 0, 1);
      await blobs.put("a", asked, 0, NOTHING, 99);
      const [[room, unused], ...others] = await blobs.unused(HOUR);
      same([room, unused.sort(), others], ["a", [idle, part].sort(), []]);
      const removals = [idle, idle, read, asked, part].map((blob) => blobs.remove("a", blob, HOUR));
      same(await Promise.all(removals), [true, false, false, false, true]);
    });
    same((await blobs.list("a")).sort(), [read, asked].sort());
    same(await blobs.remove("a", read, 0), true);
  },
};
