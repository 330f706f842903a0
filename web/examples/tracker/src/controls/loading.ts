import { useEffect, useState } from "react";

type Load<T> = (signal: AbortSignal) => Promise<T>;

export interface Loaded<T> {
  value?: T;
  error?: Error;
  reload(): void;
}

/** The result of `load`, which runs again whenever it is another function. Meanwhile the last result stays. */
export function useLoaded<T>(load: Load<T>): Loaded<T> {
  const [result, setResult] = useState<Omit<Loaded<T>, "reload">>({});
  const [round, setRound] = useState(0);
  // biome-ignore lint/correctness/useExhaustiveDependencies: a new round loads again.
  useEffect(() => {
    const stop = new AbortController();
    load(stop.signal).then(
      (value) => stop.signal.aborted || setResult({ value }),
      (error) => stop.signal.aborted || setResult({ error }),
    );
    return () => stop.abort();
  }, [load, round]);
  return { ...result, reload: () => setRound((last) => last + 1) };
}
