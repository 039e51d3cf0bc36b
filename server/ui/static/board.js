// The sections of the first view. Each takes its data and returns its content.

import {
  agent, authorsOf, button, commitLink, counted, empty, fileLink, h, hue, losses, number, percent,
  reusing, rough, route, table, tag, time, undoneTag,
} from "./parts.js";

const FILES_PER_COMMIT = 4;
const COMMITS = { merged: ["merged", "good"], resolved: ["draft landed", "good"] };
const REFUSALS = { conflict: "conflict", stale_content: "stale text", claimed: "claimed" };
const FATES = { dropped: "draft dropped", replaced: "draft replaced", landed: "draft landed" };
const HOT_FILES = 10;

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

export const row = (item) => (item.versions ? commit(item) : conflict(item));
const rows = reusing(row);

export function timeline({ items, more, at_most: atMost }, showOlder) {
  const rest = atMost ? empty("casgate log lists older ones.") : button("Show older", showOlder, ".more");
  return [h("ol.timeline", rows(items)), more && rest];
}

export function welcome(command) {
  return h(
    "div.welcome",
    h("p", "Nothing yet. Changes show up here as agents make them. To connect an agent, run:"),
    h("pre", command),
    h("p.muted", "In place of claude-code it takes codex, gemini, opencode, pi, cursor, vscode or claude-desktop."),
  );
}

function commit(item) {
  const changes = item.versions.filter((each) => !(each.moved_to && each.number));
  const shown = changes.length ? changes : item.versions;
  const lines = shown.slice(0, FILES_PER_COMMIT).map((each) =>
    h(
      each.undone_in ? "p.what.undone" : "p.what",
      h("span.verb", each.action),
      each.number ? fileLink(each.path) : h("span.path", each.path),
      each.moved_from && h("span.muted", `from ${each.moved_from}`),
      losses(each),
    ),
  );
  const rest = shown.length - lines.length + item.more;
  const link = commitLink(item.id);
  return h(
    `li.${hue(item.agent)}`,
    h(
      "p.who",
      agent(item.agent),
      item.outcome in COMMITS && tag(...COMMITS[item.outcome]),
      undoneTag(shown),
      h("span.note", { title: item.note }, item.note),
      time(item.time),
    ),
    h("div.split", h("div", lines, rest > 0 && h("p.muted", `and ${counted(rest, "more file")}`)), link),
  );
}

function conflict(item) {
  const refusal = tag(REFUSALS[item.outcome] ?? item.outcome, "warn");
  const fate = item.landed ? `settled in ${item.landed}` : (FATES[item.state] ?? "see the draft");
  return h(
    "li.refused",
    h("p.who", agent(item.agent), refusal, h("span.note"), time(item.time)),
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

const COLUMNS = ["Writes", "Conflicts", "Rate", "~Wasted", "~Saved"];

export function costs(title, list, name) {
  const cells = (each) => [
    name(each),
    number(each.writes),
    number(each.conflicts),
    meter(each.conflict_rate),
    ...[each.estimated_tokens_wasted, each.estimated_tokens_saved].map((tokens) =>
      h("span", { title: `About ${counted(tokens, "token")}` }, rough(tokens)),
    ),
  ];
  return table([title, ...COLUMNS], list.map(cells));
}

export function hot(files) {
  if (!files.length) return empty("No file has had a conflict.");
  const name = (file) => h("span.what", fileLink(file.path), file.rising && tag("rising", "warn"));
  const advised = files.filter((file) => file.advice).slice(0, 2);
  return [
    costs("File", files, name),
    files.length === HOT_FILES && h("p.muted", `These are the ${HOT_FILES} with the most conflicts.`),
    advised.map((file) =>
      h("p.advice", h("b", `${file.path}: ${percent(file.recent_rate)} lately. `), file.advice),
    ),
  ];
}

export function agents(list) {
  if (!list.length) return empty("No agent has written here.");
  return costs("Agent", list, (each) => agent(each.agent));
}

export function undone({ listed, more }) {
  if (!listed.length) return empty("No work is missing.");
  const row = (each) =>
    h(
      "li",
      h("div.split", fileLink(each.path), h("a.ref", { href: route({ recover: each.path }) }, "Recover…")),
      h("p.who", agent(each.agent), h("span.fact", `overwrote ${authorsOf(each.undid)}`), time(each.time)),
    );
  const all = listed.length > 1 && h("a.ref", { href: route({ recover: "" }) }, "Recover all…");
  return [h("ul.rows", listed.map(row)), all, more && h("p.muted", "casgate conflicts lists the rest.")];
}

export function drafts({ listed, more }, showMore) {
  if (!listed.length) return empty("No refused write is waiting.");
  const row = (each) =>
    h(
      "li",
      h("a.path", { href: route({ draft: each.draft }) }, each.path),
      h("p.who", agent(each.agent), h("span.note", { title: each.note }, each.note), time(each.time)),
    );
  const rest = more && button(`Show more than these ${listed.length}`, showMore, ".more");
  return [h("ul.rows", listed.map(row)), rest];
}

export function uncommitted({ in_git: inGit, agents }) {
  if (!inGit) return empty("This is not a git repository.");
  if (!agents.length) return empty("git has all of it.");
  const row = (each) => {
    const commit = h("a.ref", { href: route({ agent: each.agent }) }, "Commit…");
    const files = h("span.fact", counted(each.count, "file"));
    return h("li.who", agent(each.agent), files, each.agent !== "outside" && commit);
  };
  return h("ul.rows", agents.map(row));
}

export function claims(list) {
  if (!list.length) return empty("Nothing is claimed.");
  const row = (each) => {
    const release = h("a.ref", { href: route({ release: each.path, by: each.holder }) }, "Release…");
    // The page reaches only its own folders, and a claim may be on one above them.
    const command = !each.in_reach && h("p.muted", "It is a folder above this one: casgate release frees it.");
    return h(
      "li",
      h("div.split", h("span.path", each.path), each.granted ? each.in_reach && release : tag("queued")),
      h(
        "p.who",
        agent(each.holder),
        h("span.note", { title: each.note }, each.note),
        each.granted && h("span.until", "ends ", time(each.expires)),
      ),
      command,
    );
  };
  return h("ul.rows", list.map(row));
}
