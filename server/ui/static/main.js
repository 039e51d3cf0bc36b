// Keeps the first view up to date, and opens what the address names.

import { dismiss, propose } from "./actions.js";
import { call, signIn } from "./api.js";
import * as board from "./board.js";
import { cards, marked } from "./cards.js";
import { chart } from "./chart.js";
import { draw, forget, unhold } from "./draw.js";
import { follow, nudge } from "./live.js";
import { empty, failure, fill, focusLike, h, refreshTimes, route } from "./parts.js";
import { SHEETS } from "./sheets.js";
import { noteVisit } from "./visit.js";

const PULSE_MS = 500;
const NEWEST = 50;

const byId = (id) => document.getElementById(id);
const sheet = byId("sheet");
const query = { by: "", agent: "", path: "", drafts: 20 };
const sections = {};
const seenAgents = new Set(["outside"]);
let install;
let pulse;
let heartbeat;
let overviewFault;
// The newest rows are asked for apart from the older ones, so that no length of list delays them.
const rows = { limit: NEWEST, newest: null, older: null };
const picture = { limit: 6, conversations: null, uncommitted: null };

function showCards(answers) {
  const { conversations, uncommitted } = Object.assign(picture, answers);
  const showMore = () => {
    picture.limit *= 4;
    sections.conversations.run();
  };
  if (conversations) draw("conversations", marked(conversations, uncommitted), (data) => cards(data, showMore));
}

function showTimeline() {
  const { newest, older } = rows;
  if (!newest) return;
  if (!newest.items.length) {
    if (query.agent || query.path) return draw("timeline", newest.why ?? "No change matches.", empty);
    return welcome();
  }
  // The limit may have cut the last of the newest rows short, so the longer list's copy is used.
  const edge = newest.items.at(-1).id;
  const behind = newest.more ? (older?.items.filter((item) => item.id <= edge) ?? []) : [];
  const ahead = newest.items.filter((item) => item.id !== behind[0]?.id);
  const data = behind.length ? { ...older, items: [...ahead, ...behind] } : newest;
  draw("timeline", data, () => board.timeline(data, showOlder));
}

async function welcome() {
  install ??= await call("install").catch(() => null);
  if (install && !rows.newest?.items.length) draw("timeline", install.command, board.welcome);
}

function showOlder() {
  rows.limit *= 2;
  sections.older?.stop();
  const ask = () => call("timeline", { limit: rows.limit, agent: query.agent, path: query.path });
  sections.older = follow(ask, unlessFailed((older) => {
    rows.older = older;
    showTimeline();
  }), { idle: 30_000, thrift: 4 });
}

function showOverview({ stats, timeline, drafts }) {
  const { over_time: series, period, hot_files: files, agents, ...totals } = stats;
  for (const each of [...agents, ...timeline.items]) seenAgents.add(each.agent.split("#")[0]);
  const names = [...seenAgents].sort();
  const option = (value) => h("option", { value, selected: value === query.agent ? "" : null }, value);
  rows.newest = timeline;
  showTimeline();
  draw("figures", totals, board.figures);
  draw("agents", agents, board.agents);
  draw("filter", names, () => [h("option", { value: "" }, "All agents"), names.map(option)]);
  draw("chart", { series, period, width: byId("chart").clientWidth }, chart);
  draw("hot", files, board.hot);
  draw("drafts", drafts, () => board.drafts(drafts, () => change({ drafts: query.drafts * 4 })));
  for (const button of byId("periods").children) {
    button.setAttribute("aria-pressed", button.value === period);
  }
}

function change(changes) {
  Object.assign(query, changes);
  sections.overview?.run();
}

const unlessFailed = (show) => (answer) => answer instanceof Error || show(answer);
const section = (id) => (answer) =>
  draw(id, answer.body ?? answer, answer instanceof Error ? () => empty(answer.message) : board[id]);

function startSections() {
  const overview = (answer) => {
    overviewFault = answer instanceof Error ? answer : null;
    if (!overviewFault) showOverview(answer);
  };
  sections.overview = follow(() => call("overview", query), overview);
  sections.scan = follow(() => call("scan"), () => {}, { idle: 1000, nudged: false });
  sections.undone = follow(() => call("undone"), section("undone"), { thrift: 4 });
  const uncommitted = (answer) => {
    section("uncommitted")(answer);
    showCards({ uncommitted: answer });
  };
  sections.uncommitted = follow(() => call("uncommitted"), uncommitted, { thrift: 4 });
  // A prompt changes no file, so the pulse does not tell of it.
  const ask = () => call("conversations", { limit: picture.limit });
  sections.conversations = follow(ask, unlessFailed((conversations) => showCards({ conversations })), { idle: 1500 });
}

function report(error) {
  const locked = error?.status === 401;
  const advice = locked ? " Open the newest link that casgate ui has printed." : " Trying again…";
  const status = error ? (locked ? "Locked" : "Offline") : "Live";
  draw("status", status, (text) => text);
  draw("notice", error ? error.message + advice : "", (text) => text);
  byId("status").classList.toggle("live", !error);
  byId("notice").hidden = !error;
  if (!locked) return;
  byId("board").hidden = byId("find").hidden = true;
  heartbeat?.stop();
  for (const name of Object.keys(sections)) {
    sections[name].stop();
    delete sections[name];
  }
}

function showPulse(answer) {
  // There is no store until the first server starts.
  const unused = answer.status === 404;
  report(answer instanceof Error && !unused ? answer : overviewFault);
  if (answer instanceof Error && !unused) return;
  const { folders } = answer.body ?? answer;
  const names = folders.map((folder) => folder.split("/").at(-1) || "/").join(", ");
  document.title = `${names} · casgate`;
  draw("folders", names, () => h("span", { title: folders.join("\n") }, names));
  byId("board").hidden = false;
  byId("board").classList.toggle("unused", unused);
  byId("find").hidden = unused;
  if (unused) return welcome();
  noteVisit(folders);
  draw("claims", answer.claims, board.claims);
  refreshTimes();
  if (!sections.overview) startSections();
  else if (answer.pulse !== pulse) nudge();
  pulse = answer.pulse;
}

function start() {
  heartbeat?.stop();
  heartbeat = follow(() => call("pulse"), showPulse, { idle: PULSE_MS, most: 2000, nudged: false });
}

let opener;
let following;

function navigate() {
  const address = new URLSearchParams(location.hash.slice(1));
  const [[kind, name] = []] = address;
  if (kind === "token") {
    history.replaceState(null, "", "/");
    return signIn(name).then(start, report);
  }
  following?.stop();
  dismiss();
  if (!Object.hasOwn(SHEETS, kind)) return closeSheet();
  const { title, ask, render, action } = SHEETS[kind](name, { address, refresh: () => following.run() });
  fill(byId("sheet-title"), title);
  fill(byId("sheet-content"), ask && empty("Loading…"));
  forget("sheet-content");
  unhold();
  if (sheet.open) byId("close").focus();
  else sheet.showModal();
  const show = (data) => draw("sheet-content", data.body ?? data, () => (data.body ? failure : render)(data));
  following = ask && follow(ask, show);
  if (action) propose(action);
}

/** The dialog's own `close` event comes a frame late, when the user may be typing elsewhere. */
function closeSheet() {
  if (!sheet.open) return;
  sheet.close();
  dismiss();
  following?.stop();
  if (location.hash) history.pushState(null, "", "/");
  if (opener) focusLike(...opener);
  opener = null;
}

byId("board").addEventListener("click", ({ target }) => {
  const link = target.closest("a");
  opener = link && [link, link.closest("[id]")];
  // What a button in a list brings, such as more rows, is expected.
  unhold();
});
// The second half of a double click lands on whatever the first has brought up.
for (const type of ["mousedown", "click"]) {
  const ignoreRepeat = (event) => {
    if (event.detail < 2 || !(event.target === sheet || event.target.closest("a, button"))) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  sheet.addEventListener(type, ignoreRepeat, { capture: true });
}
byId("skip").addEventListener("click", ({ target }) => target.value && byId(target.value).focus());
sheet.addEventListener("cancel", closeSheet);
sheet.addEventListener("mousedown", ({ target }) => target === sheet && closeSheet());
byId("close").addEventListener("click", closeSheet);
byId("periods").addEventListener("click", ({ target }) => target.value && change({ by: target.value }));

function filter(changes) {
  sections.older?.stop();
  Object.assign(rows, { limit: NEWEST, older: null });
  unhold();
  change(changes);
}

const find = (text) => call("files", { text }).then(({ listed }) => listed, () => []);

/** Returns the file or folder that a text names, or that it is a part of and no other. */
async function pathFor(text) {
  const paths = await find(text);
  const folder = `${text.replace(/\/$/, "")}/`;
  const named = paths.some((path) => path === text || path.startsWith(folder));
  return named ? text : paths.length === 1 && paths[0];
}

const finder = byId("find").elements.path;
const pathFilter = byId("path-filter");
let suggesting;
for (const input of [finder, pathFilter]) {
  const suggest = async () => fill(byId("found"), (await find(input.value)).map((value) => h("option", { value })));
  input.addEventListener("input", () => {
    clearTimeout(suggesting);
    suggesting = setTimeout(suggest, 150);
  });
}
byId("filter").addEventListener("change", ({ target }) => filter({ agent: target.value }));
pathFilter.addEventListener("input", () => pathFilter.value || filter({ path: "" }));
pathFilter.addEventListener("change", async () => {
  const text = pathFilter.value;
  const path = text && ((await pathFor(text)) || text);
  if (pathFilter.value !== text) return;
  pathFilter.value = path;
  filter({ path });
});
byId("find").addEventListener("submit", async (event) => {
  event.preventDefault();
  const file = await pathFor(finder.value);
  location.hash = route(file ? { file } : { find: finder.value });
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input") || sheet.open) return;
  event.preventDefault();
  finder.focus();
});

addEventListener("hashchange", navigate);
if (!location.hash.startsWith("#token=")) start();
navigate();
