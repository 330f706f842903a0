import type { Person } from "../../rules.js";

/** Each is dark enough for white letters. */
const COLORS = ["#0e7490", "#be185d", "#4f46e5", "#15803d", "#7e22ce", "#b45309", "#1d4ed8"];

export function colorOf(id: string): string {
  const sum = [...id].reduce((sum, letter) => sum + letter.charCodeAt(0), 0);
  return COLORS[sum % COLORS.length] as string;
}

interface Props {
  person: Pick<Person, "id" | "name">;
  /** For when the name stands beside it. */
  isDecorative?: boolean;
}

export function Avatar({ person: { id, name }, isDecorative }: Props) {
  const initials = name.split(/\s+/, 2).map(([first]) => first);
  return (
    <span
      className="avatar"
      style={{ background: colorOf(id) }}
      role="img"
      aria-label={name}
      aria-hidden={isDecorative}
      title={name}
    >
      {initials.join("").toUpperCase()}
    </span>
  );
}
