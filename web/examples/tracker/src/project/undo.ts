// Undo of what someone does to issues. Most of that is calls of the hub's mutators, whose opposites
// only the app knows. A description has the library's own undo.

import { attempt, notify } from "../controls/toast";

export interface Step {
  /** What it has done, such as "Moved WEB-7 to Done". */
  name: string;
  run(): void;
  reverse(): void;
}

const MOST_STEPS = 100;

export class UndoStack {
  #done: Step[] = [];
  #undone: Step[] = [];

  run(step: Step): void {
    step.run();
    this.#undone = [];
    this.#record(step);
  }

  readonly undo = () =>
    attempt(() => {
      const step = this.#done.pop();
      if (!step) return notify({ text: "There is nothing to undo." });
      step.reverse();
      this.#undone.push(step);
      notify({ text: `Undone: ${step.name}`, action: { name: "Redo", run: this.redo } });
    });

  readonly redo = () =>
    attempt(() => {
      const step = this.#undone.pop();
      if (!step) return notify({ text: "There is nothing to redo." });
      step.run();
      this.#record(step);
    });

  #record(step: Step): void {
    this.#done = [...this.#done, step].slice(-MOST_STEPS);
    notify({ text: step.name, action: { name: "Undo", run: this.undo } });
  }
}
