// Small pieces of the page. Strings only ever become text nodes and attribute values.

const SVG = "http://www.w3.org/2000/svg";
const HUES = 8;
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
export const fileLink = (path) => h("a.path", { href: route({ file: path }) }, path);

const hues = new Map();

/** Agents get colours in the order in which they appear, so that a few never share one. */
export function hue(name) {
  const who = name.split("#")[0];
  if (who === "outside") return "hue-none";
  if (!hues.has(who)) hues.set(who, hues.size % HUES);
  return `hue-${hues.get(who)}`;
}

export const agent = (name) => h(`b.agent.${hue(name)}`, name);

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
  const body = h("tbody", rows.map((row) => h("tr", row.map((cell) => h("td", cell)))));
  return h("table.grid", head, body);
}

export const losses = (version) =>
  (version.undid ?? []).map((loss) => tag(`undid ${loss.agent}'s number ${loss.number}`, "bad"));
