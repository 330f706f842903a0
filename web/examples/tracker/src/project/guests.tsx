// Invitations to one project, and the guests who have taken them. The hub keeps both.

import { Copy, UserPlus } from "lucide-react";
import { useCallback, useState } from "react";
import type { Admission, Rights } from "syncline";
import { useKeys, useStatus } from "syncline/react";
import { idOf, rightsToWorkIn } from "../../rules.js";
import { Confirm } from "../controls/dialog";
import { submitting } from "../controls/forms";
import { useLoaded } from "../controls/loading";
import { attempt, notify } from "../controls/toast";
import { Time } from "../controls/wording";
import { invitationLink } from "../session/join";
import { useWorkspace } from "../workspace/context";
import { useProject } from "./context";
import { PersonAvatar, PersonName } from "./person";

function useAccess() {
  const [{ client }, { room }] = [useWorkspace(), useProject()];
  const people = useKeys(room, "people/");
  // biome-ignore lint/correctness/useExhaustiveDependencies: a new face may have used an invitation.
  const load = useCallback(
    async (signal: AbortSignal) => {
      const isHere = ({ rights }: { rights: Rights }) => rights.read?.includes(room.name);
      const [admissions, invitations] = await Promise.all([
        client.admissions.list({ signal }),
        client.admissions.invitations({ signal }),
      ]);
      return {
        guests: admissions.filter((it) => isHere(it) && it.state === "approved"),
        invitations: invitations.filter(
          (it) => isHere(it) && it.uses > 0 && it.expiresAt > Date.now(),
        ),
      };
    },
    [client, room, people],
  );
  return useLoaded(load);
}

function InvitationLink({ link }: { link: string }) {
  const copy = async () => {
    await navigator.clipboard.writeText(link);
    notify({ text: "The link is copied." });
  };
  return (
    <div className="callout stack">
      <p>Send this link to your guest. It works once, for a week, and is not shown again.</p>
      <div className="line">
        <input aria-label="Invitation link" readOnly value={link} />
        <button type="button" className="button" onClick={() => attempt(copy)}>
          <Copy /> Copy
        </button>
      </div>
    </div>
  );
}

export function Guests() {
  const [{ client }, { room }] = [useWorkspace(), useProject()];
  const isConnected = useStatus(client, (status) => status.connected);
  const { value: access, error, reload } = useAccess();
  const [invited, setInvited] = useState<{ id: string; code: string }>();
  const [leaving, setLeaving] = useState<Admission>();

  const decide = (operation: Promise<unknown>) => attempt(() => operation.then(reload));
  const invite = submitting(({ note }) =>
    decide(client.admissions.invite(rightsToWorkIn(room.name), { note }).then(setInvited)),
  );
  const isUnused = access?.invitations.some(({ id }) => id === invited?.id);

  return (
    <fieldset className="stack" disabled={!isConnected} aria-labelledby="guests">
      <header>
        <h2 id="guests">Guests</h2>
      </header>
      <p className="muted">
        A guest sees this project alone, and can file issues, comment and attach files.
      </p>
      <p className="problem">
        {isConnected ? error?.message : "This needs a connection to the hub."}
      </p>
      <form className="line" onSubmit={invite}>
        <input
          name="note"
          aria-label="Whom it is for"
          placeholder="Whom is it for?"
          maxLength={100}
          required
        />
        <button type="submit" className="button primary">
          <UserPlus /> Invite
        </button>
      </form>
      {invited && isUnused && <InvitationLink link={invitationLink(invited.code)} />}
      <ul className="rows">
        {access?.guests.map((guest) => (
          <li key={guest.id}>
            <PersonAvatar room={room} id={idOf(guest.principal)} />
            <PersonName room={room} id={idOf(guest.principal)} />
            <span className="muted spacer">
              Joined <Time at={guest.requestedAt} />
            </span>
            <button type="button" className="button" onClick={() => setLeaving(guest)}>
              Remove
            </button>
          </li>
        ))}
        {access?.invitations.map((it) => (
          <li key={it.id}>
            <strong>{it.note}</strong>
            <span className="muted spacer">
              Invited <Time at={it.createdAt} />
            </span>
            <button
              type="button"
              className="button"
              onClick={() => decide(client.admissions.withdraw(it))}
            >
              Withdraw
            </button>
          </li>
        ))}
      </ul>
      {leaving && (
        <Confirm
          title="Remove this guest?"
          action="Remove guest"
          onConfirm={() => decide(client.admissions.revoke(leaving))}
          onClose={() => setLeaving(undefined)}
        >
          The project leaves their devices as soon as those connect. What they have written stays.
        </Confirm>
      )}
    </fieldset>
  );
}
