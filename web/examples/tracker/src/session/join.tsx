import { useCallback } from "react";
import { Redirect } from "wouter";
import { PROJECTS } from "../../rules.js";
import { useLoaded } from "../controls/loading";
import { Notice } from "../controls/notice";
import { useWorkspace } from "../workspace/context";

/** The code is in the fragment, which reaches no server's log. */
export const invitationLink = (code: string) => `${location.origin}/join#${code}`;

/** Where an invitation's link leads. It waits for the hub, and then goes to the project. */
export function Join() {
  const { client } = useWorkspace();
  const redeem = useCallback(() => client.admissions.redeem(location.hash.slice(1)), [client]);
  const { value: admission, error } = useLoaded(redeem);
  if (error) return <Notice title="This invitation cannot be used">{error.message}</Notice>;
  if (!admission) return <Notice title="Joining…">This needs a connection to the hub.</Notice>;
  const [room = PROJECTS] = admission.rights.read ?? [];
  return <Redirect to={`/${room.slice(PROJECTS.length)}`} replace />;
}
