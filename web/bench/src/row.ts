// The result of one comparison, as a line of a table or of JSON.

import { bestPeer, type Figures } from "./race.js";

export const ENGINES = ["syncline", "yjs", "loro", "automerge"] as const;
export type Engine = (typeof ENGINES)[number];

export interface Row {
  case: string;
  unit: "ms" | "kB";
  figures: Figures;
}

/** Above 1 when Syncline is better than the best peer. */
function advantageOf({ figures }: Row): number | undefined {
  const [ours, peer] = [figures.get("syncline"), bestPeer(figures)];
  return ours === undefined || !peer ? undefined : peer[1] / ours;
}

function line(name: string, unit: string, cells: string[]): string {
  return name.padEnd(30) + unit.padEnd(4) + cells.map((cell) => cell.padStart(12)).join("");
}

function cellOf(figure: number | undefined): string {
  if (figure === undefined) return "-";
  if (figure === Infinity) return "stopped";
  return figure < 100 ? figure.toPrecision(3) : Math.round(figure).toLocaleString("en");
}

export const HEADER = line("case", "unit", [...ENGINES, "advantage"]);

export function asText(row: Row): string {
  const figures = [...ENGINES.map((engine) => row.figures.get(engine)), advantageOf(row)];
  return line(row.case, row.unit, figures.map(cellOf));
}

/** The figure of an engine that was stopped is `null`. */
export function asJson(row: Row): string {
  const figures = Object.fromEntries(row.figures);
  return JSON.stringify({ ...row, figures, advantage: advantageOf(row) });
}
