// What blobs must do, in Node and in a page. A case gets `open`, which opens the client "one" or "two"
// of a hub with its room, and `hub`, which stops and starts that hub.

import { bytes, failure, holds, noise, same, streamOf } from "./store-model.js";

const MEBIBYTE = 1 << 20;

const contentOf = async (source) => new Uint8Array(await new Response(source).arrayBuffer());
const codeOf = async (promise) => (await failure(promise)).code;

async function publish(room, key, content) {
  const blob = await room.blobs.add(content);
  same((await room.edit((tx) => tx.putBlob(key, blob)).outcome()).status, "accepted");
  return blob;
}

/** A stream that gives one chunk and then stalls. */
function stalling() {
  const source = {};
  const cancelled = new Promise((cancel) => Object.assign(source, { cancel }));
  const stalled = new Promise((pull) => Object.assign(source, { pull }));
  source.start = (controller) => controller.enqueue(noise(1000));
  return { stream: new ReadableStream(source, { highWaterMark: 0 }), stalled, cancelled };
}

export const blobSuite = {
  async "every form of content goes both ways, as a Blob and as a stream"(open) {
    const [one, two] = [(await open("one")).room, (await open("two")).room];
    const large = noise(2 * MEBIBYTE + 1);
    const forms = [
      [new File([large], "large"), large],
      [streamOf(noise(MEBIBYTE, 2)), noise(MEBIBYTE, 2)],
      [large.subarray(5, 50), large.slice(5, 50)],
      [noise(9).buffer, noise(9)],
      ["é😀", bytes("é😀")],
      [new Blob(), noise(0)],
    ];
    for (const [at, [content, expected]] of forms.entries()) {
      const [from, to] = at % 2 ? [one, two] : [two, one];
      const blob = await publish(from, `k${at}`, content);
      same(await to.waitUntil(() => to.get(`k${at}`)), blob);
      same(await from.blobs.has(blob), true);
      const got = await to.blobs.get(blob, { type: "image/png" });
      same([got.type, await to.blobs.has(blob)], ["image/png", true]);
      same(await contentOf(got), expected);
      same(await contentOf(to.blobs.stream(blob)), expected);
    }
  },

  async "a blob that was added offline goes with its save, from inside a value"(open, hub) {
    const [one, two] = [await open("one"), await open("two")];
    await hub.stop();
    const photo = await one.room.blobs.add(noise(300_000));
    await one.room.edit((tx) => tx.put("card", { photo })).stored();
    same(await contentOf(await one.room.blobs.get(photo)), noise(300_000));
    await one.client.close();
    await hub.start();
    const { client, room } = await open("one");
    await Promise.all([client.reconnect(), two.client.reconnect(), room.sync()]);
    const card = await two.room.waitUntil(() => two.room.get("card"));
    same(await contentOf(two.room.blobs.stream(card.photo)), noise(300_000));
  },

  async "a reading waits for the hub, until it is aborted, released or closed"(open, hub) {
    const blob = await publish((await open("one")).room, "k", noise(1000));
    await hub.stop();
    let { client, room } = await open("two");
    same(await room.blobs.has(blob), false);
    const [stop, reason] = [new AbortController(), new Error("enough")];
    const { signal } = stop;
    const aborted = [
      room.blobs.get(blob, { signal }),
      room.blobs.fetch(blob, { signal }),
      room.blobs.stream(blob, { signal }).getReader().read(),
    ].map(failure);
    const released = codeOf(room.blobs.get(blob));
    await room.blobs.has(blob);
    stop.abort(reason);
    for (const error of await Promise.all(aborted)) holds(error === reason, "the reason passes");
    await client.release("r");
    const late = [room.blobs.has(blob), room.blobs.add("x"), room.blobs.upload(blob)].map(codeOf);
    same(await Promise.all([released, ...late]), ["closed", "closed", "closed", "closed"]);
    room = await client.room("r");
    const closed = codeOf(room.blobs.get(blob));
    await client.close();
    same(await closed, "closed");

    ({ client, room } = await open("two"));
    const got = room.blobs.get(blob);
    await hub.start();
    await client.reconnect();
    same(await contentOf(await got), noise(1000));
  },

  async "an addition that is aborted or closed cancels its stream"(open) {
    const { client, room } = await open("one");
    const [stop, reason] = [new AbortController(), new Error("enough")];
    const [first, second] = [stalling(), stalling()];
    const aborted = failure(room.blobs.add(first.stream, { signal: stop.signal }));
    const closed = codeOf(room.blobs.add(second.stream));
    await Promise.all([first.stalled, second.stalled]);
    stop.abort(reason);
    holds((await aborted) === reason && (await first.cancelled) === reason, "the reason passes");
    holds((await failure(room.blobs.add("", { signal: stop.signal }))) === reason, "it is late");
    await client.close();
    same([await closed, (await second.cancelled).code], ["closed", "closed"]);
  },

  async "a stream that is aborted halfway fails, and the blob stays"(open) {
    const { room } = await open("one");
    const blob = await room.blobs.add(noise(3 * MEBIBYTE));
    const stop = new AbortController();
    const reader = room.blobs.stream(blob, { signal: stop.signal }).getReader();
    await reader.read();
    stop.abort();
    const drain = async () => (await reader.read()).done || drain();
    same((await failure(drain())).name, "AbortError");
    await room.blobs.stream(blob).cancel();
    same((await room.blobs.get(blob)).size, 3 * MEBIBYTE);
  },

  async "content over the client's limit is refused"(open) {
    const { room } = await open("one", { limits: { blobBytes: 1000 } });
    for (const content of [noise(1001), new Blob([noise(1001)]), streamOf(noise(1001), 100)]) {
      same(await codeOf(room.blobs.add(content)), "too_large");
    }
    await publish(room, "k", streamOf(noise(1000), 100));
  },

  async "what is not content, or not a blob's name, is refused"(open) {
    const { room } = await open("one");
    const locked = streamOf(noise(9));
    locked.getReader();
    const words = new ReadableStream({ pull: (controller) => controller.enqueue("text") });
    for (const content of [undefined, null, 7, {}, [1, 2], "\ud83d", locked, words]) {
      same(await codeOf(room.blobs.add(content)), "invalid_argument");
    }
    for (const blob of [undefined, "text", {}, { blob: "../../x" }]) {
      for (const method of ["get", "has", "fetch", "upload"]) {
        same(await codeOf(room.blobs[method](blob)), "invalid_argument");
      }
    }
  },

  async "a blob that nobody has is refused"(open) {
    const { room } = await open("one");
    const blob = { blob: `${"0".repeat(64)}-5` };
    const calls = [room.blobs.get(blob), room.blobs.upload(blob)];
    same(await Promise.all(calls.map(codeOf)), ["refused", "refused"]);
  },

  async "transfers tell their progress in both directions"(open) {
    const [one, two, size] = [await open("one"), await open("two"), 6 * MEBIBYTE];
    const blob = await one.room.blobs.add(noise(size));
    const follow = (client) =>
      new Promise((resolve) => {
        const steps = [];
        client.onTransfers((transfers) => {
          steps.push(...transfers);
          if (transfers.length === 0 && steps.length > 0) resolve([...steps]);
        });
      });
    const [up, down] = [follow(one.client), follow(two.client)];
    await one.room.blobs.upload(blob);
    await one.room.edit((tx) => tx.putBlob("k", blob)).outcome();
    await two.room.blobs.fetch(blob);
    for (const [direction, steps] of Object.entries({ upload: await up, download: await down })) {
      for (const [at, step] of steps.entries()) {
        same([step.room, step.blob, step.direction, step.size], ["r", blob.blob, direction, size]);
        holds(step.done >= (steps[at - 1]?.done ?? 0) && step.done <= size, "it only advances");
      }
      const isBetween = ({ done }) => done > 0 && done < size;
      holds(steps.some(isBetween), `the ${direction} is seen on its way`);
    }
  },
};
