// The sections of the first view. Each takes its data and returns its content.

import {
  agent, counted, empty, fileLink, h, hue, losses, number, percent, rough, route, table, tag, time,
} from "./parts.js";

const FILES_A_COMMIT = 4;
const COMMITS = { merged: ["merged", "good"], resolved: ["draft landed", "good"] };
const REFUSALS = { conflict: "conflict", stale_content: "stale text", claimed: "claimed" };

export function figures(stats) {
  const figure = (title, value, detail) =>
    h("div.card.figure", h("h2", title), h("p.value", value), h("p.muted", detail));
  return [
    figure("Writes", number(stats.writes), `and ${number(stats.outside_changes)} from outside`),
    figure("Conflicts", number(stats.conflicts), `${percent(stats.conflict_rate)} of attempts`),
    figure(
      "Merged",
      number(stats.merges + stats.resolved),
      `${number(stats.merges)} at once, ${number(stats.resolved)} from drafts`,
    ),
    figure(
      "Tokens saved",
      `~${rough(stats.estimated_tokens_saved)}`,
      `~${rough(stats.estimated_tokens_wasted)} wasted; estimated from size`,
    ),
  ];
}

export function timeline({ items, more }, showOlder) {
  if (!items.length) return empty("Nothing yet. Changes show up here as agents make them.");
  return [
    h("ol.timeline", items.map((item) => (item.versions ? commit(item) : conflict(item)))),
    more && h("button.button.more", { click: showOlder }, "Show older"),
  ];
}

function commit(item) {
  const changes = item.versions.filter((each) => !(each.moved_to && each.number));
  const shown = changes.length ? changes : item.versions;
  const lines = shown.slice(0, FILES_A_COMMIT).map((each) =>
    h(
      "p.what",
      h("span.verb", each.action),
      each.number ? fileLink(each.path) : h("span.path", each.path),
      each.moved_from && h("span.muted", `from ${each.moved_from}`),
      losses(each),
    ),
  );
  const rest = shown.length - lines.length + item.more;
  const link = h("a.ref", { href: route({ commit: item.id }) }, `commit ${item.id}`);
  return h(
    `li.${hue(item.agent)}`,
    h(
      "p.who",
      agent(item.agent),
      item.outcome in COMMITS && tag(...COMMITS[item.outcome]),
      h("span.note", { title: item.note }, item.note),
      time(item.time),
    ),
    h("div.split", h("div", lines, rest > 0 && h("p.muted", `and ${counted(rest, "more file")}`)), link),
  );
}

function conflict(item) {
  const fate = item.landed ? `settled in ${item.landed}` : "see the draft";
  return h(
    "li.refused",
    h("p.who", agent(item.agent), tag(REFUSALS[item.outcome], "warn"), h("span.note"), time(item.time)),
    h(
      "div.split",
      h("p.what", h("span.verb", "refused"), fileLink(item.path)),
      item.draft && h("a.ref", { href: route({ draft: item.draft }) }, fate),
    ),
  );
}

function meter(rate) {
  const bar = h("span.meter");
  bar.style.setProperty("--share", percent(rate));
  return h("span.rate", bar, percent(rate));
}

const counts = (each) => [number(each.writes), number(each.conflicts), meter(each.conflict_rate)];

export function hot(files) {
  if (!files.length) return empty("No file has had a conflict.");
  const name = (file) => h("span.what", fileLink(file.path), file.rising && tag("rising", "warn"));
  const advised = files.filter((file) => file.advice).slice(0, 2);
  return [
    table(["File", "Writes", "Conflicts", "Rate"], files.map((file) => [name(file), ...counts(file)])),
    advised.map((file) =>
      h("p.advice", h("b", `${file.path}: ${percent(file.recent_rate)} lately. `), file.advice),
    ),
  ];
}

export function agents(list) {
  if (!list.length) return empty("No agent has written here.");
  const rows = list.slice(0, 20).map((each) => [agent(each.agent), ...counts(each)]);
  return table(["Agent", "Writes", "Conflicts", "Rate"], rows);
}

export function drafts({ listed, more }) {
  if (!listed.length) return empty("No refused write is waiting.");
  const row = (each) =>
    h(
      "li",
      h("a.path", { href: route({ draft: each.draft }) }, each.path),
      h("p.who", agent(each.agent), h("span.note", each.note), time(each.time)),
    );
  return [h("ul.rows", listed.map(row)), more && h("p.muted", "casgate conflicts lists older ones.")];
}

export function claims(list) {
  if (!list.length) return empty("Nothing is claimed.");
  const row = (each) =>
    h(
      "li",
      h("p.what", h("span.path", each.path), !each.granted && tag("queued")),
      h(
        "p.who",
        agent(each.holder),
        h("span.note", { title: each.note }, each.note),
        each.granted && h("span.until", "ends ", time(each.expires)),
      ),
    );
  return h("ul.rows", list.map(row));
}
