// Small pieces of the page. Strings only ever become text nodes and attribute values.

const SVG = "http://www.w3.org/2000/svg";
const HUES = 8;
const LOSSES_NAMED = 2;
// Controls, and marks that would reorder the text around them.
const HIDDEN = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const visible = (text) =>
  String(text).replace(HIDDEN, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

export function fill(node, ...children) {
  const kept = children.flat(Infinity).filter((each) => each || each === 0);
  node.replaceChildren();
  for (const each of kept) node.append(each instanceof Node ? each : visible(each));
  return node;
}

function build(make, spec, children) {
  const [tag, ...classes] = spec.split(".");
  const node = make(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

/** h("a.name", {href, click}, ...children) */
export const h = (spec, ...rest) => build((tag) => document.createElement(tag), spec, rest);
export const svg = (spec, ...rest) => build((tag) => document.createElementNS(SVG, tag), spec, rest);

export const route = (query) => `#${new URLSearchParams(query)}`;
export const number = (value) => value.toLocaleString("en");
export const rough = (value) => value.toLocaleString("en", { notation: "compact" });
export const percent = (rate) => `${Math.round(rate * 100)}%`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const empty = (text) => h("p.empty", text);
export const tag = (text, tone = "plain") => h(`span.tag.${tone}`, text);
export const button = (text, click, kind = "") => h(`button.button${kind}`, { click }, text);
export const notice = (tone, ...content) =>
  h(`p.notice.${tone}`, { role: tone === "good" ? "status" : "alert" }, content);
export const panel = (title, ...content) => h("section.panel", h("h3.what", title), content);
export const commitLink = (commit) => h("a.ref", { href: route({ commit }) }, `commit ${commit}`);
export const fileLink = (path) => h("a.path", { href: route({ file: path }) }, path);

/** The lines after an error's first are what a program printed. */
export function failure({ message }) {
  const [cause, ...output] = message.split("\n");
  return notice("bad", cause, output.length > 0 && h("pre", output.join("\n")));
}

const hues = new Map();

/** Conversations get colours in the order in which they appear, so that a few never share one. */
export function hue(name) {
  const who = name.split("#")[0].replace(/(\/\w+)\.\w+$/, "$1");
  if (who === "outside") return "hue-none";
  if (!hues.has(who)) hues.set(who, hues.size % HUES);
  return `hue-${hues.get(who)}`;
}

export const agent = (name) =>
  h(`a.agent.${hue(name)}`, { href: route({ agent: name.split("#")[0] }) }, name);

export function time(iso) {
  const title = new Date(iso).toLocaleString();
  return h("time", { datetime: iso, title }, distance(iso));
}

export function refreshTimes() {
  for (const node of document.querySelectorAll("time")) {
    const text = distance(node.dateTime);
    if (text !== node.textContent) node.textContent = text;
  }
}

function distance(iso) {
  const seconds = (Date.now() - new Date(iso)) / 1000;
  const units = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const [unit, size] = units.find(([, each]) => Math.abs(seconds) >= each) ?? units.at(-1);
  const amount = `${Math.floor(Math.abs(seconds) / size)} ${unit}`;
  return Math.abs(seconds) < 5 ? "now" : seconds > 0 ? `${amount} ago` : `in ${amount}`;
}

export function table(titles, rows) {
  const head = h("thead", h("tr", titles.map((title) => h("th", { scope: "col" }, title))));
  const cell = (content, index) => h("td", { "data-title": titles[index] }, content);
  const body = h("tbody", rows.map((row) => h("tr", row.map(cell))));
  return h("table.grid", head, body);
}

/** Tags the versions of a commit, if an undo has taken back some or all of them. */
export function undoneTag(versions) {
  const commits = versions.map((each) => each.undone_in).filter(Boolean);
  const text = commits.length === versions.length ? "undone" : "partly undone";
  return commits.length > 0 && h("a.tag", { href: route({ commit: Math.max(...commits) }) }, text);
}

export const authorsOf = (undid) => [...new Set(undid.map((loss) => loss.agent))].join(", ");

/** Tags what a version undid. Many losses share one tag, so that a row keeps its width. */
export function losses({ undid = [] }) {
  const each = undid.map((loss) => `${loss.agent}'s number ${loss.number}`);
  const texts = undid.length > LOSSES_NAMED ? [`${undid.length} changes by ${authorsOf(undid)}`] : each;
  return texts.map((text) => h("span.tag.bad", { title: each.join("\n") }, `undid ${text}`));
}

/** Returns a function that makes the nodes for a list, and reuses those of unchanged items. */
export function reusing(make) {
  let nodes = new Map();
  return (items) => {
    const keys = items.map((item) => JSON.stringify(item));
    nodes = new Map(keys.map((key, index) => [key, nodes.get(key) ?? make(items[index], index)]));
    return [...nodes.values()];
  };
}

/** Focuses an element, or else the one that took its place, or else what was around it. */
export function focusLike(old, within) {
  const same = (each) => each.href === old.href && each.textContent === old.textContent;
  const stays = old.isConnected && old !== document.body;
  const target = stays ? old : [...within.querySelectorAll("a, button")].find(same);
  if (!target) within.tabIndex = -1;
  (target ?? within).focus({ preventScroll: true });
}
