import { useState } from "react";
import { useStatus } from "syncline/react";
import { useLocation } from "wouter";
import { LIMITS, PROJECT_KEY, PROJECTS } from "../../rules.js";
import { Dialog } from "../controls/dialog";
import { submitting } from "../controls/forms";
import { messageOf } from "../controls/wording";
import { useWorkspace } from "./context";

/** Only the hub knows whether a key is free, so this is one of the few things that wait for it. */
export function NewProject({ onClose }: { onClose(): void }) {
  const { client } = useWorkspace();
  const [, navigate] = useLocation();
  const isConnected = useStatus(client, (status) => status.connected);
  const [problem, setProblem] = useState<string>();

  async function add(key: string, name: string) {
    if (!PROJECT_KEY.test(key)) throw new Error("A key is a letter and 1 to 5 letters or digits.");
    const room = await client.room(PROJECTS + key);
    const outcome = await room
      .edit((tx) => tx.put("project", { name }, { ifAbsent: true }))
      .outcome();
    if (outcome.status === "accepted") return navigate(`/${key}`);
    // The form still has what was typed.
    await room.discardDraft(outcome.draft);
    const { code, detail } = outcome.draft.reason;
    throw new Error(code === "condition_failed" ? `Another project has the key ${key}.` : detail);
  }
  const submit = submitting(({ key = "", name = "" }) =>
    add(key.trim().toUpperCase(), name.trim()).catch((error) => setProblem(messageOf(error))),
  );

  return (
    <Dialog title="New project" onClose={onClose}>
      <form className="stack" onSubmit={submit}>
        <label className="field">
          Name
          <input name="name" required maxLength={LIMITS.name} autoComplete="off" data-autofocus />
        </label>
        <label className="field">
          Key, as in OPS-12
          <input name="key" required autoCapitalize="characters" autoComplete="off" />
        </label>
        <p className="problem" role="alert">
          {isConnected ? problem : "A new project needs a connection to the hub."}
        </p>
        <footer>
          <button type="submit" className="button primary" disabled={!isConnected}>
            Add project
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
