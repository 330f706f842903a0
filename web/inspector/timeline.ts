import { element, enable, make, say } from "./page.js";
import type { Overview } from "./past.js";

/** The controls that choose an epoch. None is the present, as it goes on. */
export class Timeline {
  readonly #slider = element<HTMLInputElement>("scrubber");
  readonly #versions = element<HTMLSelectElement>("versions");
  #listed = "";

  constructor(choose: (epoch: number | undefined) => void) {
    const slider = this.#slider;
    const slide = (epoch: number) =>
      choose(epoch >= Number(slider.max) ? undefined : Math.max(epoch, Number(slider.min)));
    slider.oninput = () => slide(slider.valueAsNumber);
    element("back").onclick = () => slide(slider.valueAsNumber - 1);
    element("on").onclick = () => slide(slider.valueAsNumber + 1);
    element("live").onclick = () => choose(undefined);
    this.#versions.onchange = () =>
      choose(this.#versions.value ? Number(this.#versions.value) : undefined);
    this.show({ earliest: 0, whole_from: 0, latest: 0, versions: [] }, undefined);
  }

  show({ earliest, latest, versions }: Overview, at: number | undefined): void {
    const epoch = at ?? latest;
    Object.assign(this.#slider, { min: earliest, max: latest, value: epoch });
    this.#slider.ariaValueText = `epoch ${epoch} of ${latest}`;
    say("earliest", String(earliest));
    say("latest", String(latest));
    say("epoch", at === undefined ? `epoch ${latest}` : `epoch ${at} of ${latest}`);
    enable("back", epoch > earliest);
    enable("on", at !== undefined);
    element("live").ariaPressed = String(at === undefined);
    if (this.#listed !== JSON.stringify(versions)) {
      this.#listed = JSON.stringify(versions);
      const option = (name: string, value: string) =>
        Object.assign(make("option", "", name), { value });
      const options = versions.map((it) => option(it.name, String(it.epoch)));
      const ticks = versions.map((it) => option("", String(it.epoch)));
      this.#versions.replaceChildren(option("Versions", ""), ...options);
      this.#versions.hidden = versions.length === 0;
      element("ticks").replaceChildren(...ticks);
    }
    const value = versions.some((it) => it.epoch === at) ? String(at) : "";
    if (this.#versions.value !== value) this.#versions.value = value;
  }
}
