// Timing contenders against each other on a machine that is doing other things too.

const MIN_ROUNDS = 5;
const MAX_ROUNDS = 101;
/** No round beyond the minimum starts after this long. */
const BUDGET_MILLISECONDS = 3000;
/** A peer sits out once a round takes it this long, and `HOPELESS` times as long as another peer. */
const SLOW_MILLISECONDS = 1000;
const HOPELESS = 4;

export interface Contender {
  engine: string;
  /** Does the work once and checks the result. It gives the milliseconds, or `Infinity` past the limit. */
  round(): Promise<number>;
}

/** Each engine's figure. Less is better. */
export type Figures = Map<string, number>;

/**
 * Each engine's best time, in the best of its ways. Contenders take turns, so that a busy spell hits
 * them all, and noise only ever adds time, so the minimum is the figure that repeats.
 */
export async function race(contenders: Contender[], rounds?: number): Promise<Figures> {
  const best: Figures = new Map();
  let [running, spent] = [contenders, 0];
  const goesOn = (round: number) =>
    round < (rounds ?? (spent < BUDGET_MILLISECONDS ? MAX_ROUNDS : MIN_ROUNDS));
  for (let round = 0; goesOn(round); round++) {
    const [start, times] = [performance.now(), new Map<Contender, number>()];
    for (const contender of running) {
      const time = await contender.round();
      times.set(contender, time);
      best.set(contender.engine, Math.min(time, best.get(contender.engine) ?? Infinity));
    }
    // The first round includes the preparations.
    if (round > 0) spent += performance.now() - start;
    const slow = Math.max(SLOW_MILLISECONDS, HOPELESS * (bestPeer(best)?.[1] ?? Infinity));
    running = [...times]
      .filter(([{ engine }, time]) => time < Infinity && (engine === "syncline" || time < slow))
      .map(([contender]) => contender);
  }
  return best;
}

export function bestPeer(figures: Figures): [engine: string, figure: number] | undefined {
  return [...figures]
    .filter(([engine, figure]) => engine !== "syncline" && figure < Infinity)
    .sort(([, one], [, other]) => one - other)[0];
}
