import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { openClient, scratch, startHub } from "./support/hub.js";
import { mutators } from "./support/rules.js";
import { openUser, shows } from "./support/tabs.js";

const flags = ["--rules", fileURLToPath(new URL("support/rules.js", import.meta.url))];

async function shop(t) {
  const hub = await startHub(t, { keys: true, flags });
  const slow = hub.token("ada", "--claim", "org=acme", "--claim", "slow=true");
  const bob = await openClient(t, { hub: hub.url, token: hub.token("bob", "--claim", "org=acme") });
  return { hub, slow, bob: await bob.room("r") };
}

test("a mutator predicts its call, and again after each change that it has read", async (t) => {
  const { hub, slow, bob } = await shop(t);
  const room = await (await openClient(t, { hub: hub.url, token: slow, mutators })).room("r");
  const saves = ["tea", "jam"].map((item) => room.call("order", item));
  assert.deepEqual(
    saves.map((save) => save.predicted),
    [1, 2],
  );
  assert.equal(room.get("orders/2"), "jam for ada of acme");

  const seen = [];
  room.watch(
    "orders/",
    () =>
      seen.push(
        room
          .entries("orders/")
          .map(([, it]) => it.slice(0, 3))
          .join(),
      ),
    { initial: false },
  );
  await bob.call("order", "ham").outcome();
  await room.waitUntil(() => room.get("orders/3"));
  assert.deepEqual(seen, ["ham,tea,jam"]);
  assert.equal(room.get("journal"), "1😀2😀3😀");

  bob.edit((tx) => tx.put("closed", true));
  await room.waitUntil(() => room.get("closed"));
  assert.deepEqual([room.keys("orders/"), room.get("journal")], [["orders/1"], "1😀"]);
  const unpredicted = room.call("order", "egg");
  assert.equal(unpredicted.predicted, undefined);

  bob.edit((tx) => [tx.delete("closed"), tx.put("go", true)]);
  const outcomes = await Promise.all([...saves, unpredicted].map((save) => save.outcome()));
  assert.deepEqual(
    outcomes.map(({ result }) => result),
    [2, 3, 4],
  );
  assert.deepEqual(Object.fromEntries(room.entries()), hub.dump("r", "--token", slow));
});

test("calls from an earlier opening are predicted again", async (t) => {
  const [{ hub, slow, bob }, store] = [await shop(t), scratch(t)];
  const offline = await openClient(t, { store, mutators });
  (await offline.room("r")).call("order", "tea");
  await offline.close();
  await bob.call("order", "ham").outcome();
  const room = await (await openClient(t, { store, hub: hub.url, token: slow, mutators })).room(
    "r",
  );
  assert.equal(await room.waitUntil(() => room.get("orders/2")), "tea for ada of acme");
});

test("in any tab, a call is undone by its opposite, which is predicted", async (t) => {
  const { hub, slow } = await shop(t);
  const user = await openUser(t, { hub: hub.url, token: slow });
  const tabs = [await user.tab(), await user.tab()];
  for (const [index, tab] of tabs.entries()) {
    const made = await tab.evaluate(
      async (first) => {
        const steps = room.undoManager({ mutators: ["order"] });
        const item = (number) => room.waitUntil(() => room.get(`orders/${number}`)?.slice(0, 3));
        await room.waitUntil(() => room.keys("orders/").length === first - 1);
        room.call("order", "tea", { undo: ["order", "jam"], label: "Tea" });
        const labels = [steps.undo().label, steps.redo().label];
        return [...labels, ...(await Promise.all([0, 1, 2].map((at) => item(first + at))))];
      },
      3 * index + 1,
    );
    assert.deepEqual(made, ["Tea", "Tea", "tea", "jam", "tea"]);
  }
  const room = await (await openClient(t, {})).room("r");
  assert.throws(() => room.edit((tx) => tx.put("a", 1), { undo: ["order", 1] }), /only a call/);
});

test("every tab shows the new predictions", async (t) => {
  const { hub, slow, bob } = await shop(t);
  const user = await openUser(t, { hub: hub.url, token: slow });
  const tabs = [await user.tab(), await user.tab()];
  await tabs[1].evaluate(() => room.call("order", "tea").stored());
  for (const tab of tabs) await shows(tab, "orders/1", "tea for ada of acme");
  await bob.call("order", "ham").outcome();
  for (const tab of tabs) await shows(tab, "orders/2", "tea for ada of acme");
  for (const tab of tabs) await shows(tab, "journal", "1😀2😀");
  await bob.edit((tx) => tx.put("go", true)).outcome();
  await tabs[1].evaluate(() => room.sync());
  assert.deepEqual(
    await tabs[1].evaluate(() => Object.fromEntries(room.entries())),
    hub.dump("r", "--token", slow),
  );
});

test("an invitation admits its holder, and an approval may grant less", async (t) => {
  const hub = await startHub(t, { keys: true });
  const as = (...token) => openClient(t, { hub: hub.url, token: hub.token(...token) });
  const [owner, guest, late] = [
    await as("owner", "--own", "team/*"),
    await as("guest"),
    await as("late"),
  ];
  const invitation = await owner.admissions.invite(
    { write: ["team/a"] },
    { expiresIn: 60_000, requestId: "i" },
  );
  assert.equal(invitation.expiresAt - invitation.createdAt, 60_000);
  const { invited } = await owner.admissions.lookUp("i");
  assert.deepEqual([invited.id, invited.code], [invitation.id, undefined]);
  assert.equal(await owner.admissions.lookUp("other"), undefined);
  assert.equal((await guest.admissions.redeem(invitation.code)).invitation, invitation.id);
  const save = (await guest.room("team/a")).edit((tx) => tx.put("a", 1));
  assert.equal((await save.outcome()).status, "accepted");
  await assert.rejects(late.admissions.redeem(invitation.code, { requestId: "r" }), {
    code: "refused",
    message: /used up/,
  });
  assert.equal((await late.admissions.lookUp("r")).refused.code, "contested");
  await owner.admissions.withdraw(invitation);
  assert.deepEqual(await owner.admissions.invitations(), []);

  await owner.admissions.approve(await late.admissions.request({ write: ["team/*"] }), {
    rights: { read: ["team/a"] },
  });
  const [{ rights, asked }] = await late.admissions.list();
  assert.deepEqual([rights, asked], [{ read: ["team/a"] }, { write: ["team/*"] }]);
});

test("a save under a lease that another has taken comes back", async (t) => {
  const hub = await startHub(t);
  const [one, other] = [
    await openClient(t, { hub: hub.url }),
    await openClient(t, { hub: hub.url }),
  ];
  const [lease, room] = [await one.leases.acquire("job", 3_600_000), await one.room("r")];
  const work = () => room.edit((tx) => tx.add("n", 1), { lease }).outcome();
  assert.equal((await work()).status, "accepted");
  await assert.rejects(other.leases.acquire("job", 1000), { code: "refused" });
  await one.leases.release(await one.leases.renew(lease, 60_000));
  assert.ok((await other.leases.acquire("job", 1000)).fence > lease.fence);
  assert.equal((await work()).draft.reason.code, "superseded");
});

test("history shows a call's mutator and its message", async (t) => {
  const { bob } = await shop(t);
  await bob.call("order", "tea", undefined, { message: "For the meeting" }).outcome();
  const [{ author, mutator, message }] = (await bob.history.activity()).entries;
  assert.deepEqual([author, mutator, message], ["bob", "order", "For the meeting"]);
});

test("a call without a prediction of its own takes its options in the third place", async (t) => {
  const { hub, slow, bob } = await shop(t);
  await bob.call("order", "tea", { message: "For later" }).outcome();
  assert.equal((await bob.history.activity()).entries[0].message, "For later");
  const room = await (await openClient(t, { hub: hub.url, token: slow, mutators })).room("other");
  assert.equal(room.call("order", "jam", { message: "Predicted" }).predicted, 1);

  const invalid = (message) => ({ code: "invalid_argument", message });
  assert.throws(() => bob.call("order", "tea", { mesage: "" }), invalid(/unknown option/));
  assert.throws(() => bob.call("order", "tea", "For later"), invalid(/must be a function/));
  assert.throws(() => bob.call("order", "tea", {}, {}), invalid(/must be a function/));
  assert.throws(() => bob.edit({ title: "Plan" }), invalid(/must be a function/));
});

test("a mutator knows whether it is a prediction", async (t) => {
  const { hub, slow, bob } = await shop(t);
  const room = await (await openClient(t, { hub: hub.url, token: slow, mutators })).room("r");
  const save = room.call("guess");
  assert.deepEqual(room.get("guess"), [true, 0]);
  await bob.call("order", "ham").outcome();
  await room.waitUntil(() => room.get("orders/1"));
  assert.deepEqual(room.get("guess"), [true, 1]);
  bob.edit((tx) => tx.put("go", true));
  await save.outcome();
  assert.deepEqual(room.get("guess"), [false, 1]);
});
