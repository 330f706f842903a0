import { UserRound } from "lucide-react";
import { type Fields, LABELS, mayPlan, PRIORITIES, STATUSES, type Status } from "../../rules.js";
import { type Option, Select } from "../controls/select";
import { useProject } from "../project/context";
import { PersonAvatar, useTeam } from "../project/person";
import { PriorityIcon, StatusIcon } from "./marks";

export type Plan = Pick<Fields, "status" | "priority" | "assignee" | "labels">;

interface Props {
  plan: Plan;
  /** Those to offer, the present one included. */
  statuses: Status[];
  onChange(change: Partial<Plan>): void;
}

/** The fields that only the team may set, for a new issue or an existing one. */
export function Planning({
  plan: { status, priority, assignee, labels },
  statuses,
  onChange,
}: Props) {
  const { room, me } = useProject();
  const team = useTeam(room).map(({ id, name }): Option<string | null> => [id, name]);
  const hasLeft = assignee !== null && !team.some(([id]) => id === assignee);
  const toggled = (label: string) => LABELS.filter((it) => labels.includes(it) !== (it === label));
  return (
    <fieldset className="planning" disabled={!mayPlan(me)} aria-label="Planning">
      <Select
        label="Status"
        icon={<StatusIcon status={status} />}
        value={status}
        options={(Object.entries(STATUSES) as [Status, string][]).filter(([it]) =>
          statuses.includes(it),
        )}
        onChange={(status) => onChange({ status })}
      />
      <Select
        label="Priority"
        icon={<PriorityIcon priority={priority} />}
        value={priority}
        options={[...PRIORITIES.entries()]}
        onChange={(priority) => onChange({ priority })}
      />
      <Select<string | null>
        label="Assignee"
        icon={assignee ? <PersonAvatar room={room} id={assignee} /> : <UserRound />}
        value={assignee}
        options={[
          [null, "Unassigned"],
          ...team,
          ...(hasLeft ? [[assignee, assignee] as const] : []),
        ]}
        onChange={(assignee) => onChange({ assignee })}
      />
      <div className="labels">
        {LABELS.map((label) => (
          <button
            key={label}
            type="button"
            className="label"
            data-label={label}
            aria-pressed={labels.includes(label)}
            onClick={() => onChange({ labels: toggled(label) })}
          >
            {label}
          </button>
        ))}
      </div>
    </fieldset>
  );
}
