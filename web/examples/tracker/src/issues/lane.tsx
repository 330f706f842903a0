import { useVirtualizer } from "@tanstack/react-virtual";
import { type ReactNode, useEffect, useRef } from "react";
import type { Issue } from "../../rules.js";
import type { Found } from "./search";

const ROWS_AHEAD = 30;

interface Props {
  label: string;
  found: Found;
  rowPixels: number;
  /** This one stays in the page when it is scrolled away, so that it keeps the focus. */
  selectedId: string | undefined;
  children(issue: Issue): ReactNode;
}

/** A scrolling list of issues, of which only those in sight are in the page. */
export function Lane({ label, found, rowPixels, selectedId, children }: Props) {
  const { rows, count, showMore } = found;
  const scroller = useRef<HTMLDivElement>(null);
  const selected = rows.findIndex((row) => row.value.id === selectedId);
  const virtualizer = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowPixels,
    overscan: 4,
    useFlushSync: false,
  });
  const inSight = virtualizer.getVirtualIndexes();
  const isNearEnd = (inSight.at(-1) ?? 0) + ROWS_AHEAD >= rows.length;
  useEffect(() => {
    if (isNearEnd) showMore();
  });
  const shown = new Set([...inSight, selected].sort((one, other) => one - other));
  return (
    <div ref={scroller} className="lane">
      <ul aria-label={label} style={{ height: virtualizer.getTotalSize() }}>
        {[...shown].map((index) => {
          const issue = rows[index]?.value;
          return (
            issue && (
              <li
                key={issue.id}
                aria-posinset={index + 1}
                aria-setsize={count}
                style={{ height: rowPixels, translate: `0 ${index * rowPixels}px` }}
              >
                {children(issue)}
              </li>
            )
          );
        })}
      </ul>
    </div>
  );
}
