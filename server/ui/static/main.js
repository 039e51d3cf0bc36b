// Keeps the first view up to date, and opens what the address names.

import { call, signIn } from "./api.js";
import * as board from "./board.js";
import { chart } from "./chart.js";
import { empty, fill, h, refreshTimes, route } from "./parts.js";
import { commitSheet, draftSheet, failure, fileSheet } from "./sheets.js";

const POLL_MS = 1000;
const SHEETS = {
  commit: [(name) => `Commit ${name}`, commitSheet],
  file: [(name) => name, fileSheet],
  draft: [(name) => `Draft ${name}`, draftSheet],
};

const byId = (id) => document.getElementById(id);
const sheet = byId("sheet");
const query = { limit: 50, by: "" };
const drawn = new Map();
let timer;
let latestPoll = 0;

/** Draws a section again only if its data changed, and keeps the keyboard's place in it. */
function draw(id, data, render) {
  const key = JSON.stringify(data);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  const node = byId(id);
  const focused = node.contains(document.activeElement) && document.activeElement;
  fill(node, render(data));
  if (focused) focusLike(focused, node);
}

function focusLike(old, within) {
  const same = (each) => each.href === old.href && each.textContent === old.textContent;
  [...within.querySelectorAll("a, button")].find(same)?.focus({ preventScroll: true });
}

function show({ folders, stats, timeline, drafts, claims }) {
  const names = folders.map((folder) => folder.split("/").at(-1) || "/").join(", ");
  const { over_time: series, period, hot_files: files, agents, ...totals } = stats;
  byId("board").hidden = byId("find").hidden = false;
  document.title = `${names} · casgate`;
  draw("folders", names, () => h("span", { title: folders.join("\n") }, names));
  draw("figures", totals, board.figures);
  draw("agents", agents, board.agents);
  draw("timeline", timeline, (data) => board.timeline(data, () => poll({ limit: query.limit * 2 })));
  draw("chart", { series, period, width: byId("chart").clientWidth }, chart);
  draw("hot", files, board.hot);
  draw("drafts", drafts, board.drafts);
  draw("claims", claims, board.claims);
  for (const button of byId("periods").children) {
    button.setAttribute("aria-pressed", button.value === period);
  }
  refreshTimes();
}

function report(error) {
  const locked = error?.status === 401;
  const advice = locked ? " Open the newest link that casgate ui has printed." : " Trying again…";
  const status = error ? (locked ? "Locked" : "Offline") : "Live";
  draw("status", status, (text) => text);
  draw("notice", error ? error.message + advice : "", (text) => text);
  byId("status").classList.toggle("live", !error);
  byId("notice").hidden = !error;
  if (locked) byId("board").hidden = byId("find").hidden = true;
  return locked;
}

async function poll(changes) {
  clearTimeout(timer);
  const turn = ++latestPoll;
  const started = performance.now();
  const answer = await call("overview", Object.assign(query, changes)).catch((error) => error);
  if (turn !== latestPoll) return;
  const failed = answer instanceof Error;
  if (report(failed ? answer : null)) return;
  if (!failed) show(answer);
  // A large folder is asked less often, so that watching it takes little from the agents.
  const pause = Math.max(POLL_MS, 8 * (performance.now() - started));
  if (!document.hidden) timer = setTimeout(poll, pause);
}

let opener;

async function navigate() {
  const address = location.hash;
  const [[kind, name] = []] = new URLSearchParams(address.slice(1));
  if (kind === "token") {
    history.replaceState(null, "", "/");
    return signIn(name).then(() => poll(), report);
  }
  if (!Object.hasOwn(SHEETS, kind)) return sheet.close();
  const [title, load] = SHEETS[kind];
  fill(byId("sheet-title"), title(name));
  fill(byId("sheet-body"), empty("Loading…"));
  if (sheet.open) {
    byId("close").focus();
  } else {
    sheet.showModal();
  }
  const content = await load(name).catch(failure);
  if (location.hash === address) fill(byId("sheet-body"), content);
}

byId("board").addEventListener("click", ({ target }) => (opener = target.closest("a")));
sheet.addEventListener("close", () => {
  if (sheet.open) return;
  if (location.hash) history.pushState(null, "", "/");
  if (opener?.isConnected) opener.focus({ preventScroll: true });
  else if (opener) focusLike(opener, byId("board"));
  opener = null;
});
sheet.addEventListener("mousedown", ({ target }) => target === sheet && sheet.close());
byId("close").addEventListener("click", () => sheet.close());
byId("periods").addEventListener("click", ({ target }) => target.value && poll({ by: target.value }));

const finder = byId("find").elements.path;
let finding;
finder.addEventListener("input", () => {
  clearTimeout(finding);
  finding = setTimeout(async () => {
    const { paths } = await call("files", { text: finder.value }).catch(() => ({ paths: [] }));
    fill(byId("found"), paths.map((value) => h("option", { value })));
  }, 150);
});
byId("find").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = route({ file: finder.value });
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === finder || sheet.open) return;
  event.preventDefault();
  finder.focus();
});

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || poll());
if (!location.hash.startsWith("#token=")) poll();
navigate();
