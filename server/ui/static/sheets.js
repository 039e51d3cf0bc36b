// What opens over the first view. Each sheet has a `title`, a way to `ask` for its data, and a way
// to `render` that, which is used again whenever the data changes.

import { propose, release } from "./actions.js";
import { call } from "./api.js";
import { costs, row } from "./board.js";
import { state, turnList, turnTitle } from "./cards.js";
import { sideBySide, unified } from "./diff.js";
import {
  agent, authorsOf, button, commitLink, counted, empty, failure, fileLink, fill, h, losses, notice,
  panel, reusing, route, tag, time, undoneTag,
} from "./parts.js";
import { heading } from "./plan.js";

const BASES_OFFERED = 200;
const STATES = {
  waiting: ["waiting", "warn"],
  landed: ["landed", "good"],
  settled: ["its changes are in the file", "good"],
  replaced: ["replaced by a newer draft"],
  dropped: ["dropped: nothing of it landed"],
};

const changeOf = (file) => (file.reason ? empty(file.reason) : unified(file.diff));
const offer = (text, action, kind) => button(`${text}…`, () => propose(action), kind);
const split = (about, ...buttons) => h("div.split", about, h("div.actions", buttons));

const undo = (query, confirm) => ({
  name: "undo",
  query,
  confirm,
  question: [h("b", "The undo would do this. "), "Later edits by others stay."],
  done: "Undone",
  nothing: "There is nothing to undo: the files are that way already.",
  yours: "The earlier text",
});

const recover = (query) => ({
  name: "recover",
  query,
  confirm: "Bring it back",
  question: [h("b", "This would come back. "), "The rest of the save stays, and so do later edits."],
  done: "Recovered",
  nothing: "There is nothing to recover: no overwritten work is missing.",
  yours: "The overwritten text",
});

/** Offers to merge a save from the version that the person says it was made from. */
function offerBase(path, { number, commit }) {
  const field = (change) => {
    const select = h("select", { change: () => change({ base: select.value }) });
    const option = (each) =>
      h("option", { value: each.number }, `number ${each.number}, by ${each.agent}, ${time(each.time).title}`);
    // The version just before it is no choice, since nothing would be missing.
    const bases = ({ versions }) => versions.filter((each) => each.number < number - 1 && each.kept);
    call("history", { path, before: number, limit: BASES_OFFERED }).then(bases, () => []).then((found) => {
      fill(select, found.map(option));
      if (found.length && found[0].number !== number - 2) change({ base: found[0].number });
    });
    return h("label.about", `Number ${number} was made from`, select);
  };
  const action = {
    ...recover({ path, commit, base: number - 2 }),
    field,
    confirm: "Keep both",
    question: [h("b", "What was changed since that version would come back. "), "The save's own changes stay."],
    nothing: "The file has all that was changed since that version.",
  };
  return offer("Made from an older version", action, ".small");
}

function commitSheet(commit) {
  const file = (each, _, all) => {
    const from = each.from_path !== each.path && each.from_path;
    const about = each.removed ? "deleted" : [`number ${each.number}`, from && `, moved from ${from}`];
    const one = undo({ commit, path: each.path }, "Undo it in this file");
    const several = all.length > 1;
    const title = [fileLink(each.path), h("span.muted", about), several && undoneTag([each])];
    const base = each.is_save && offerBase(each.path, { number: each.number, commit });
    return panel([title, base, several && offer("Undo this file", one, ".small")], changeOf(each));
  };
  const folder = (each) =>
    h("p.what", heading(each.moved_to ? { ...each, moved_from: each.path, path: each.moved_to } : each));
  const render = (data) => {
    // Changes from outside share a commit only because they were noticed together.
    const loose = data.agent === "outside" && data.files.length > 1;
    const all = undo(loose ? { commit, path: "." } : { commit }, `Undo commit ${commit}`);
    const about = h("p.about", agent(data.agent), time(data.time), undoneTag(data.files), h("span", data.note));
    const lost = data.undid.length > 0;
    const recovery = lost && offer("Recover", recover({ commit }), ".primary");
    return [
      split(about, recovery, offer(loose ? "Undo all files" : "Undo", all)),
      lost && notice("warn", `This overwrote work by ${authorsOf(data.undid)}, which is still missing.`),
      data.folders.map(folder),
      data.files.map(file),
      data.more > 0 && empty(`And ${counted(data.more, "more file")}: casgate diff --commit ${commit}`),
    ];
  };
  return { title: `Commit ${commit}`, ask: () => call("commit", { commit }), render };
}

function fileSheet(path, { refresh }) {
  let limit = 50;
  let drawn = false;
  const panels = reusing(([version, inFolder], index) =>
    versionPanel(version, inFolder ? version.path : path, inFolder, !drawn && index === 0),
  );
  const older = () => {
    limit *= 4;
    refresh();
  };
  const render = ({ versions, more, is_folder: isFolder }) => {
    const list = h("div.stack", panels(versions.map((each) => [each, isFolder])));
    drawn = true;
    return versions.length
      ? [list, more && button("Show older", older, ".more")]
      : empty("No version of this is recorded.");
  };
  return { title: path, ask: () => call("history", { path, limit }), render };
}

/** `path` is the file's name now, which a restore writes to. */
function versionPanel(version, path, named, open) {
  const { number } = version;
  const body = h("div");
  let latest = 0;
  const load = async (question, render) => {
    const turn = ++latest;
    const content = await call(question, { path: version.path, number }).then(render, failure);
    if (turn === latest) fill(body, content);
  };
  const showChanges = () => load("diff", changeOf);
  const showText = () =>
    load("text", ({ text, cut }) => [h("pre.text", text), cut && empty("casgate show gives the rest.")]);
  const restore = {
    name: "restore",
    query: { path, number },
    confirm: `Restore number ${number}`,
    question: [h("b", "The file would change like this. "), "Its present text stays in the history."],
    done: "Restored",
    nothing: "The file has that text already.",
  };
  const hasText = number && version.action !== "delete" && !version.moved_to;
  const buttons = hasText && h(
    "div.actions",
    button("Changes", showChanges, ".small"),
    button("Whole text", showText, ".small"),
    version.kept && offer("Restore", restore, ".small"),
    version.is_save && offerBase(path, version),
  );
  const moved = version.moved_from ? `from ${version.moved_from}` : version.moved_to && `to ${version.moved_to}`;
  const summary = h(
    "summary.who",
    h("span.number", number),
    agent(version.agent),
    h("span.verb", version.action),
    named && fileLink(version.path),
    losses(version),
    h("span.note", { title: moved ?? version.note }, moved ?? version.note),
    time(version.time),
    version.commit && commitLink(version.commit),
  );
  const toggle = () => number && !latest && showChanges();
  return h("details.panel", { toggle, open: open ? "" : null }, summary, buttons, body);
}

function draftSheet(draft) {
  const land = {
    name: "resolve",
    query: { draft },
    confirm: "Land the draft",
    question: [h("b", "The draft would do this. "), "What others have changed since stays."],
    done: "Landed",
    yours: "The draft's text",
  };
  const discard = {
    name: "resolve",
    query: { draft, discard: "yes" },
    confirm: "Discard the draft",
    question: h("b", "Nobody can land it after that."),
  };
  const change = (each, { agent: writer, plan }) => {
    const to = each.destination && h("span.muted", `to ${each.destination}`);
    const where = each.moved_to ? `Now, as ${each.moved_to}` : "Now";
    const now = each.current_number ? `${where}: number ${each.current_number}` : "Now: no file";
    const path = each.moved_to ?? each.path;
    const landed = plan?.files?.find((file) => file.path === path)?.diff;
    const from = each.base_number && `, from number ${each.base_number}`;
    return [
      panel(
        [h("span.verb", each.action), fileLink(path), to],
        landed && sideBySide(landed, [now, "Once the draft has landed"]),
        each.diff_from_current === "" && empty("The file holds this text now."),
      ),
      each.diff && panel([`What ${writer} changed${from || ""}`], unified(each.diff)),
    ];
  };
  // Only a plan can say what landing does, since it keeps what others have changed.
  const ask = async () => {
    const data = await call("draft", { draft });
    const plan = data.state === "waiting" && (await call("resolve-preview", { draft }).catch(() => null));
    return { ...data, plan };
  };
  const render = (data) => {
    const fate = [tag(...STATES[data.state]), data.commit && commitLink(data.commit)];
    const about = h("p.about", agent(data.agent), time(data.time), fate, h("span", data.note));
    const waits = data.state === "waiting";
    const held = waits && data.error === "suspect_write";
    const dispute = held ? h("b", "This looks like an accident. ") : null;
    return [
      split(about, waits && [offer("Discard", discard), offer("Land", { ...land, dispute }, ".primary")]),
      held && notice("warn", "It was held because it looks like an accident."),
      !held && data.plan?.clashes?.length > 0 && notice("warn", "It clashes with newer changes. Land it to choose."),
      data.changes.map((each) => change(each, data)),
    ];
  };
  return { title: `Draft ${draft}`, ask, render };
}

const gitCommit = (query) => ({
  name: "git-commit",
  query,
  confirm: "Make the git commit",
  question: [h("b", "git would get this. "), "The folder stays as it is."],
  done: "Committed",
  message: "Commit message",
});

/** The branch is named after the conversation, since a title must not get into git. */
function commitToBranch(by) {
  const branch = by.replace(/[^\w/-]+/g, "-");
  const field = (change) => {
    const input = h("input", { value: branch, change: () => change({ branch: input.value.trim() || branch }) });
    return h("label.about", "Branch", input);
  };
  return { ...gitCommit({ by, branch }), field };
}

function netChanges({ files, more }) {
  const file = (each) => {
    const moved = each.from_path && each.from_path !== each.path && `moved from ${each.from_path}`;
    const about = each.removed ? "deleted" : each.from_path === null ? "new" : moved;
    return panel([fileLink(each.path), about && h("span.muted", about)], changeOf(each));
  };
  return [files.map(file), !files.length && empty("It has left no change."), more > 0 && empty(`And ${counted(more, "more file")}.`)];
}

function turnSheet(turn, { address }) {
  const name = address.get("of") ?? "";
  const action = undo({ by: name, turn }, "Undo this turn");
  const render = (data) => {
    const { started, undone_in: undoneIn, all_undone: allUndone, unsure } = data.turn;
    const undone = undoneIn && [tag(allUndone ? "undone" : "partly undone"), commitLink(undoneIn)];
    const whole = h("a.ref", { href: route({ conversation: name }) }, "All its turns");
    return [
      h("p.quote", turnTitle(data.turn)),
      split(h("p.about", agent(name), time(started), undone, whole), !allUndone && offer("Undo", action, ".primary")),
      unsure > 0 && notice("warn", `It may also have changed ${counted(unsure, "file")}, which an undo leaves alone.`),
      netChanges(data),
    ];
  };
  const ask = () => call("turn", { name, turn });
  return { title: `A turn of ${name}`, ask, render, action: address.has("undo") && action };
}

function conversationSheet(name) {
  const render = ({ about, latest, in_git: inGit, ...diffs }) => [
    about.title && h("p.quote", about.title),
    split(
      h("p.about", agent(name), state(about), about.acted && time(about.acted)),
      inGit && offer("Commit to a branch", commitToBranch(name)),
    ),
    about.session && h("p.muted", "Its client resumes it by the id ", h("span.path", about.session)),
    latest.length > 0 && panel(counted(about.turns, "turn"), turnList(name, latest)),
    h("h3", "All its changes, whether git has them or not"),
    netChanges(diffs),
  ];
  return { title: `Conversation ${name}`, ask: () => call("conversation", { name }), render };
}

function agentSheet(name) {
  const work = ({ folder, listed, count }) => {
    const commit = gitCommit({ by: name, path: folder });
    const file = (each) => {
      const others = each.shared_with.join(", ");
      const shared = each.separable ? tag(`also by ${others}`) : tag(`builds on ${others}`, "warn");
      return h("li.what", heading(each), others && shared);
    };
    const title = [`Not committed: ${counted(count, "file")}`, folder !== "." && h("span.path", folder)];
    const rest = count > listed.length && h("li.muted", `and ${count - listed.length} more`);
    return panel(
      [title, name !== "outside" && offer("Commit to git", commit, ".small.primary")],
      h("ul.text", listed.map(file), rest),
    );
  };
  const render = ({ figures, uncommitted, timeline }) => [
    split(h("p.about", agent(name)), offer("Undo all its work", undo({ by: name }, `Undo all by ${name}`))),
    figures && costs("Cost", [figures], () => "In all"),
    uncommitted.map(work),
    h("ol.timeline", timeline.items.map(row)),
    timeline.more && empty("The timeline's filter shows older ones."),
  ];
  return { title: `Agent ${name}`, ask: () => call("agent", { name }), render };
}

function findSheet(text) {
  const render = ({ listed, more }) => {
    const folder = text.replace(/\/$/, "");
    const isFolder = listed.some((path) => path.startsWith(`${folder}/`));
    return [
      h("ul", [...(isFolder ? [`${folder}/`] : []), ...listed].map((path) => h("li", fileLink(path)))),
      !listed.length && empty("No file with a history has that in its name."),
      more && empty(`These are the first ${listed.length}. Type more of the name.`),
    ];
  };
  return { title: `Files with “${text}”`, ask: () => call("files", { text }), render };
}

/** A sheet with an `action` proposes that as it opens. */
export const SHEETS = {
  commit: commitSheet,
  file: fileSheet,
  draft: draftSheet,
  agent: agentSheet,
  find: findSheet,
  turn: turnSheet,
  conversation: conversationSheet,
  branch: (name) => ({ ...conversationSheet(name), action: commitToBranch(name) }),
  recover: (path, tools) => ({
    ...(path ? fileSheet(path, tools) : { title: "Undone work" }),
    action: recover({ path }),
  }),
  release: (path, { address }) => ({
    title: `Claim on ${path}`,
    action: release(path, address.get("by") ?? ""),
  }),
};
