import "./issues.css";

import { Plus, Search } from "lucide-react";
import { useRef } from "react";
import { useSearchParams } from "wouter";
import { LABELS, PRIORITIES, STATUSES } from "../../rules.js";
import { type Option, Select } from "../controls/select";
import { setParameter } from "../project/address";
import { useProject } from "../project/context";
import { useTeam } from "../project/person";
import { useShortcuts } from "../workspace/shortcuts";
import { ORDERS } from "./list";
import { NOBODY } from "./search";

function SearchBox() {
  const sought = useSearchParams()[0].get("q") ?? "";
  const input = useRef<HTMLInputElement>(null);
  useShortcuts({ search: () => input.current?.select() });
  return (
    <label className="search">
      <Search />
      <input
        ref={input}
        type="search"
        aria-label="Search"
        placeholder="Search titles, or #12"
        value={sought}
        onChange={({ target }) => setParameter("q", target.value, { replace: true })}
        onKeyDown={({ key, currentTarget }) => key === "Enter" && currentTarget.blur()}
      />
    </label>
  );
}

function Filter({
  name,
  label,
  options,
}: {
  name: string;
  label: string;
  options: Option<string>[];
}) {
  const value = useSearchParams()[0].get(name) ?? "";
  return (
    <span className="filter" data-set={value !== ""}>
      <Select
        label={label}
        value={value}
        options={options}
        onChange={(to) => setParameter(name, to)}
      />
    </span>
  );
}

export function Toolbar({ onNewIssue, isForList }: { onNewIssue(): void; isForList?: boolean }) {
  const team = useTeam(useProject().room).map(({ id, name }): Option<string> => [id, name]);
  const labels = LABELS.map((label): Option<string> => [label, label]);
  const priorities = PRIORITIES.map(
    (name, at): Option<string> => [
      String(at),
      at < PRIORITIES.length - 1 ? `${name} or above` : name,
    ],
  );
  const orders = Object.entries(ORDERS).map(([order, { name }]): Option<string> => [order, name]);
  return (
    <search className="toolbar">
      <SearchBox />
      <div className="filters">
        <Filter
          name="assignee"
          label="Filter by assignee"
          options={[["", "Any assignee"], [NOBODY, "Unassigned"], ...team]}
        />
        <Filter name="label" label="Filter by label" options={[["", "Any label"], ...labels]} />
        <Filter
          name="priority"
          label="Filter by priority"
          options={[["", "Any priority"], ...priorities.slice(1)]}
        />
        {isForList && (
          <>
            <Filter
              name="status"
              label="Filter by status"
              options={[["", "Any status"], ["open", "Open"], ...Object.entries(STATUSES)]}
            />
            <Filter name="order" label="Order" options={orders} />
          </>
        )}
      </div>
      <button type="button" className="button primary" onClick={onNewIssue}>
        <Plus /> New issue
      </button>
    </search>
  );
}
