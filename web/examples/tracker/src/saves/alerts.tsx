// What needs the person's attention, above every page until it has had it.

import { TriangleAlert } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useStatus } from "syncline/react";
import { counted } from "../controls/wording";
import { signOut } from "../session/session";
import { useWorkspace } from "../workspace/context";
import type { Project } from "../workspace/projects";
import { refusalsOf } from "./refusals";
import { Refused } from "./refused";
import { storageProblemOf } from "./status";

function Alert({
  action,
  onAction,
  children,
}: {
  action?: string;
  onAction?(): void;
  children: ReactNode;
}) {
  return (
    <div className="alert" role="alert">
      <TriangleAlert />
      <p>{children}</p>
      {action && (
        <button type="button" className="button" onClick={onAction}>
          {action}
        </button>
      )}
    </div>
  );
}

export function Alerts({ projects }: { projects: Project[] }) {
  const { client } = useWorkspace();
  const storageProblem = useStatus(client, storageProblemOf);
  const isSignedOut = useStatus(client, (status) => status.unauthorized?.isPaused);
  const refusals = projects.flatMap(refusalsOf);
  const [isReviewing, setReviewing] = useState(false);
  if (isReviewing && refusals.length === 0) setReviewing(false);
  return (
    <>
      {storageProblem && <Alert>{storageProblem}</Alert>}
      {isSignedOut && (
        <Alert action="Sign in again" onAction={signOut}>
          The hub does not accept your sign-in. Your changes wait on this device.
        </Alert>
      )}
      {refusals.length > 0 && (
        <Alert action="Review" onAction={() => setReviewing(true)}>
          The hub has refused {counted(refusals.length, "change")}. What you wrote is kept.
        </Alert>
      )}
      {isReviewing && <Refused refusals={refusals} onClose={() => setReviewing(false)} />}
    </>
  );
}
