// Where each of the user's edits is: in this tab, on this device, on the hub, or handed back.

import type { Client, QueuedSaves, Room, Status } from "syncline";
import { useDrafts, useQueue, useStatus } from "syncline/react";

const STORAGE_PROBLEMS = {
  full: "The browser's storage is full",
  evicted: "The browser has deleted the store",
  outdated: "A newer tab has the store. Reload this one",
};

const edits = (count: number) => (count === 1 ? "1 edit" : `${count} edits`);

function count(queue: readonly QueuedSaves[]): number {
  return queue.reduce((sum, { first, last }) => sum + last - first + 1, 0);
}

function storageProblem({ storage, storageFailure }: Status): string | undefined {
  return storage.problem ? STORAGE_PROBLEMS[storage.problem] : storageFailure;
}

export function Connection({ client }: { client: Client }) {
  const isConnected = useStatus(client, (status) => status.connected);
  return (
    <span id="connection" className={isConnected ? "done" : "waiting"} role="status">
      {isConnected ? "Online" : "Offline"}
    </span>
  );
}

function Place(props: { id: string; name: string; isDone: boolean; children: string }) {
  return (
    <li id={props.id} className={props.isDone ? "done" : "waiting"}>
      <strong>{props.name}</strong>
      <p>{props.children}</p>
    </li>
  );
}

export function Saves({ client, room }: { client: Client; room: Room }) {
  const status = useStatus(client);
  const queue = useQueue(room);
  if (!status) return null;

  // Whatever is pending, and is not known to have got further, is only in memory.
  const stored = count(queue.filter(({ state }) => state !== "made"));
  const unstored = Math.max(0, status.pending - stored);
  const problem = storageProblem(status);
  const onDevice = unstored > 0 ? `Writing ${edits(unstored)}` : "Every edit is stored";
  const onHub = status.connected
    ? `Sending ${edits(status.pending)}`
    : `${edits(status.pending)} to send once it is back`;
  return (
    <section>
      <h2>Where your edits are</h2>
      <ol id="places">
        <Place id="tab" name="In this tab" isDone>
          Shown as you type
        </Place>
        <Place id="device" name="On this device" isDone={unstored === 0 && !problem}>
          {problem ?? onDevice}
        </Place>
        <Place id="hub" name="On the hub" isDone={status.pending === 0}>
          {status.pending > 0 ? onHub : "Every edit is confirmed"}
        </Place>
      </ol>
      {!status.storage.persistent && (
        <small>This browser may clear its copy when space runs low. The hub keeps its own.</small>
      )}
    </section>
  );
}

export function Drafts({ room, onError }: { room: Room; onError: (error: Error) => void }) {
  const drafts = useDrafts(room);
  const [oldest] = drafts;
  if (!oldest) return null;
  // In order, since a draft may build on an earlier one.
  const each = (settle: (id: number) => Promise<unknown>) => async () => {
    try {
      for (const { id } of drafts) await settle(id);
    } catch (error) {
      onError(error as Error);
    }
  };
  return (
    <section id="drafts" className="problem" role="alert">
      <h2>The hub handed back {edits(drafts.length)}</h2>
      <p>{oldest.reason.detail}</p>
      <button type="button" onClick={each((id) => room.retryDraft(id))}>
        Try again
      </button>
      <button type="button" onClick={each((id) => room.discardDraft(id))}>
        Discard
      </button>
    </section>
  );
}
