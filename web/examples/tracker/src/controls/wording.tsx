import { useEffect, useState } from "react";

export function counted(count: number, thing: string): string {
  return `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const MINUTE = 60_000;
const RELATIVE = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const DAY = new Intl.DateTimeFormat("en", { dateStyle: "medium" });

function wordsFor(time: Date, now: number): string {
  const minutes = Math.round((Number(time) - now) / MINUTE);
  if (minutes === 0) return "just now";
  if (Math.abs(minutes) < 60) return RELATIVE.format(minutes, "minute");
  if (Math.abs(minutes) < 24 * 60) return RELATIVE.format(Math.trunc(minutes / 60), "hour");
  return DAY.format(time);
}

export function Time({ at }: { at: number | Date }) {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), MINUTE / 2);
    return () => clearInterval(timer);
  }, []);
  const time = new Date(at);
  return (
    <time dateTime={time.toISOString()} title={time.toLocaleString()}>
      {wordsFor(time, now)}
    </time>
  );
}

/** A web address, without the punctuation of the sentence around it. */
const ADDRESS = /(https?:\/\/[^\s<>"]*[^\s<>"'.,:;!?)])/;

/** Plain text, in which web addresses are links. */
export function Linked({ text }: { text: string }) {
  return text.split(ADDRESS).map((part, index) =>
    index % 2 === 0 ? (
      part
    ) : (
      // biome-ignore lint/suspicious/noArrayIndexKey: the parts have no state, and one address may come twice.
      <a key={index} className="address" href={part} target="_blank" rel="noreferrer">
        {part}
      </a>
    ),
  );
}
