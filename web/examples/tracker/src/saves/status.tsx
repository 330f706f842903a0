// Where the person's changes are: in this tab, on this device, or on the hub.

import "./saves.css";

import {
  CloudCheck,
  CloudOff,
  CloudUpload,
  HardDrive,
  type LucideIcon,
  TriangleAlert,
} from "lucide-react";
import { useEffect } from "react";
import type { Room, Status } from "syncline";
import { useQueue, useStatus } from "syncline/react";
import { counted } from "../controls/wording";
import { useWorkspace } from "../workspace/context";

const STORAGE_PROBLEMS = {
  full: "The browser's storage is full. Keep this tab open, and free some space.",
  evicted:
    "The browser has deleted this device's copy, with any changes that were not sent. Reload.",
  outdated: "A newer version of the app is open in another tab. Reload this one.",
};

export function storageProblemOf({ storage, storageFailure }: Status): string | undefined {
  return storage.problem ? STORAGE_PROBLEMS[storage.problem] : storageFailure;
}

type Summary = [tone: "good" | "waiting" | "bad", icon: LucideIcon, words: string];

function summaryOf(status: Status, isStoring: boolean): Summary {
  const { connected, pending, state, unreachable, unauthorized } = status;
  if (storageProblemOf(status)) return ["bad", TriangleAlert, "Not saved"];
  if (isStoring) return ["good", HardDrive, "Saving…"];
  if (unreachable || unauthorized || (!connected && pending > 0)) {
    return ["waiting", CloudOff, pending > 0 ? `Offline · ${pending} on this device` : "Offline"];
  }
  if (pending > 0) return ["good", CloudUpload, "Sending…"];
  if (status.drafts > 0) return ["bad", TriangleAlert, "Not all saved"];
  return state === "synced"
    ? ["good", CloudCheck, "Saved to the hub"]
    : ["good", CloudUpload, "Syncing…"];
}

function onDevice(status: Status, isStoring: boolean): string {
  const stored = isStoring ? "Storing your latest change…" : "Has all of your changes.";
  const caveat = status.storage.persistent
    ? ""
    : " The browser may clear them if the disk runs low.";
  return storageProblemOf(status) ?? stored + caveat;
}

function onHub({ connected, pending, deferred }: Status): string {
  const lacking =
    pending > 0
      ? `Has yet to get ${counted(pending, "change")}.`
      : "Has answered all of your changes.";
  return `${lacking} ${deferred ?? (connected ? "" : "It is out of reach, and you can keep working.")}`;
}

export function SaveStatus({ room }: { room: Room | undefined }) {
  const status = useStatus(useWorkspace().client);
  const isStoring = useQueue(room).some(({ state }) => state === "made");
  useEffect(() => {
    if (!isStoring) return;
    const warn = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [isStoring]);
  if (!status) return null;

  const [tone, Icon, words] = summaryOf(status, isStoring);
  return (
    <>
      <button type="button" className="save-status" data-tone={tone} popoverTarget="saves">
        <Icon /> {words}
      </button>
      <dl id="saves" className="popover" popover="auto">
        <dt>
          <HardDrive /> This device
        </dt>
        <dd>{onDevice(status, isStoring)}</dd>
        <dt>{status.connected ? <CloudCheck /> : <CloudOff />} The hub</dt>
        <dd>{onHub(status)}</dd>
      </dl>
    </>
  );
}
