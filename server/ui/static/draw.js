// Draws the page's sections, without taking the keyboard's place or moving a row that is pointed at.

import { fill, focusLike } from "./parts.js";

const drawn = new Map();
const waiting = new Map();
// While the mouse is on a row, nothing is drawn in the part of the page that is marked `steady`,
// nor in the `topmost` part, which would move all that is below it.
let held = null;

/** Draws a section again only if its data changed. */
export function draw(id, data, render) {
  const key = JSON.stringify(data);
  const node = document.getElementById(id);
  waiting.delete(id);
  if (drawn.get(id) === key) return;
  if (held?.contains(node) || (held && node.matches(".topmost"))) {
    waiting.set(id, [data, render]);
    return held.classList.add("held");
  }
  drawn.set(id, key);
  const focused = node.contains(document.activeElement) && document.activeElement;
  const { scrollTop } = node;
  fill(node, render(data));
  node.scrollTop = scrollTop;
  if (focused) focusLike(focused, node);
}

export const forget = (id) => drawn.delete(id);

export function unhold() {
  held?.classList.remove("held");
  held = null;
  for (const [id, rest] of [...waiting]) draw(id, ...rest);
}

addEventListener("pointermove", ({ target, pointerType }) => {
  if (!held?.contains(target)) unhold();
  if (pointerType === "mouse") held ??= target.closest?.("li, td, .links")?.closest(".steady");
});
document.documentElement.addEventListener("pointerleave", unhold);
addEventListener("blur", unhold);
