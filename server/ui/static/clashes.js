// The form on which a person settles clashes. A clash's name ends in a signature of its texts, so
// a choice holds only for the very clash that it was made for.

import { h, panel, tag } from "./parts.js";

export class Choices {
  #sides = new Map();
  #fields = new Map();
  // What a person typed for a place is offered again when the clash there has changed.
  #typed = new Map();

  /** `yours` names the text that the action brings. */
  constructor(yours) {
    this.yours = yours;
  }

  cover(clashes) {
    return clashes.every((each) => this.#sides.has(each.clash));
  }

  /** Returns the choices as the server takes them: those for some clashes, or else all. */
  taken(clashes) {
    const choice = (name) => {
      const side = this.#sides.get(name);
      return [name, side === "text" ? { text: this.#fields.get(name).value } : side];
    };
    const names = clashes?.map((each) => each.clash) ?? [...this.#sides.keys()];
    return JSON.stringify(Object.fromEntries(names.map(choice)));
  }

  form(clashes, chosen) {
    return clashes.map((clash) => this.#panel(clash, chosen));
  }

  #panel(clash, chosen) {
    const [name, place] = [clash.clash, clash.clash.replace(/#\w+$/, "")];
    const labels = {
      current: "Keep what is there now",
      yours: `Take ${this.yours.toLowerCase()}`,
      both: "Keep both",
      text: "Write my own text",
    };
    const input = () => this.#typed.set(place, field.value);
    const field = h("textarea.own", { "aria-label": `Your text for ${place}`, rows: 4, spellcheck: "false", input });
    field.value = this.#typed.get(place) ?? clash.current;
    field.hidden = this.#sides.get(name) !== "text";
    this.#fields.set(name, field);
    const option = (side) => {
      const change = () => {
        this.#sides.set(name, side);
        field.hidden = side !== "text";
        chosen();
      };
      const checked = this.#sides.get(name) === side ? "" : null;
      return h("label", h("input", { type: "radio", name, checked, change }), " ", labels[side]);
    };
    const offered = Object.keys(labels).filter((side) => clash.choices.includes(side));
    const shown = (title, text) => h("div", h("b", title), text ? h("pre", text) : h("p.muted", "Nothing"));
    return panel(
      [tag("clash", "warn"), place],
      h("div.pair", shown("Now", clash.current), shown(this.yours, clash.yours)),
      h("div.actions.choices", { role: "radiogroup", "aria-label": place }, offered.map(option)),
      field,
    );
  }
}
