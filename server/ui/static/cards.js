// The cards with which the page opens, one for each conversation.

import { agent, button, counted, h, hue, number, route, tag, time } from "./parts.js";
import { isNew } from "./visit.js";

export const state = (each) => each.state && h(`span.state.${each.state}`, each.state);
export const turnTitle = (turn) => turn.title ?? "A turn without a title";

/** Adds to the server's answer all else that the cards show, so that they are drawn when it changes. */
export function marked({ listed, more }, uncommitted) {
  const card = (each) => ({
    ...each,
    fresh: !each.latest.length && isNew(each.acted),
    latest: each.latest.map((turn) => ({ ...turn, fresh: isNew(turn.changed) })),
    uncommitted: uncommitted?.agents?.find((own) => own.agent === each.name)?.count ?? 0,
  });
  // Cards in the order of their last acts would keep changing places.
  const place = (each) => `${each.state && each.state !== "closed" ? 0 : 1} ${each.started ?? each.name}`;
  return { listed: listed.map(card).sort((a, b) => place(a).localeCompare(place(b))), more };
}

export function cards({ listed, more }, showMore) {
  return [listed.map(card), more > 0 && button(`Show ${number(more)} more`, showMore, ".more")];
}

function card(each) {
  const { name, latest, uncommitted } = each;
  const whole = route({ conversation: name });
  const earlier = each.turns - latest.length;
  const fresh = each.fresh || latest.some((turn) => turn.fresh);
  return h(
    `article.card.conversation.${hue(name)}`,
    { "aria-label": name },
    h("div.split", h("h2", each.title ? h("a", { href: whole }, each.title) : agent(name)), fresh && tag("new", "fresh")),
    h(
      "p.who",
      each.title && agent(name),
      state(each),
      !each.state && h("span.fact", "no hooks, so no turns"),
      uncommitted > 0 && h("span.fact", `${number(uncommitted)} uncommitted`),
      time(each.acted),
    ),
    turnList(name, latest),
    h(
      "p.links",
      h("a.ref", { href: whole }, "Whole diff", earlier > 0 && ` of ${number(each.turns)} turns`),
      uncommitted > 0 && h("a.ref", { href: route({ branch: name }) }, "Commit to a branch…"),
    ),
  );
}

export function turnList(of, turns) {
  const row = (turn) => {
    const diff = route({ turn: turn.turn, of });
    const text = h("span.note", { title: turn.title }, turnTitle(turn));
    const undo = h("a.ref", { href: route({ turn: turn.turn, of, undo: "yes" }) }, "Undo…");
    const undone = h("a.tag", { href: route({ commit: turn.undone_in }) }, turn.all_undone ? "undone" : "partly undone");
    return h(
      `li.turn${turn.fresh ? ".fresh" : ""}${turn.all_undone ? ".undone" : ""}`,
      turn.files ? h("a.prompt", { href: diff }, text) : h("span.prompt", text),
      h(
        "p.who",
        h("span.fact", turn.files ? counted(turn.files, "file") : "no changes"),
        time(turn.started),
        turn.unsure > 0 && tag(`${number(turn.unsure)} unsure`, "warn"),
        turn.undone_in && undone,
        turn.files > 0 && !turn.all_undone && undo,
      ),
    );
  };
  return turns.length > 0 && h("ol.turns", turns.map(row));
}
