import type { ReactNode } from "react";

export type Option<T> = readonly [value: T, name: string];

interface Props<T> {
  label: string;
  value: T;
  options: readonly Option<T>[];
  onChange(value: T): void;
  icon?: ReactNode;
  disabled?: boolean;
}

/** The browser's own, which suits a keyboard, a screen reader and a phone, for values of any type. */
export function Select<T>({ label, value, options, onChange, icon, disabled }: Props<T>) {
  return (
    <span className="select">
      {icon}
      <select
        aria-label={label}
        disabled={disabled}
        value={String(value)}
        onChange={({ target }) => onChange((options[target.selectedIndex] as Option<T>)[0])}
      >
        {options.map(([option, name]) => (
          <option key={String(option)} value={String(option)}>
            {name}
          </option>
        ))}
      </select>
    </span>
  );
}
