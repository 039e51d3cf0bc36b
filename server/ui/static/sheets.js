// What opens over the first view: a commit with its undo, a file's history, or a draft.

import { call } from "./api.js";
import { sideBySide, unified } from "./diff.js";
import { agent, counted, empty, fileLink, fill, h, losses, route, tag, time } from "./parts.js";

const commitLink = (commit) => h("a.ref", { href: route({ commit }) }, `commit ${commit}`);
const panel = (title, ...content) => h("section.panel", h("h3.what", title), content);
const changeOf = (file) => (file.reason ? empty(file.reason) : unified(file.diff));

export function failure(error) {
  return [h("p.notice", { role: "alert" }, error.message), clashes(error.body?.clashes, "The undo")];
}

function clashes(list, yours) {
  return (list ?? []).map((clash) =>
    panel(
      [tag("clash", "warn"), clash.clash],
      h("div.pair", h("b", "Now"), h("b", yours), h("pre", clash.current), h("pre", clash.yours)),
    ),
  );
}

export async function commitSheet(commit) {
  const data = await call("commit", { commit });
  const undo = h("div.stack", { "aria-live": "polite" });
  const button = h("button.button", { click: () => previewUndo(commit, undo, button) }, "Undo…");
  const files = data.files.map((file) => {
    const moved = file.from_path && file.from_path !== file.path && `, from ${file.from_path}`;
    return panel([fileLink(file.path), h("span.muted", `number ${file.number}`, moved)], changeOf(file));
  });
  return [
    h("div.split", h("p.about", agent(data.agent), time(data.time), h("span", data.note)), button),
    undo,
    data.folders.map((each) => h("p.what", h("span.verb", each.action), h("span.path", each.path))),
    files,
    data.more > 0 && empty(`And ${counted(data.more, "more file")}: casgate diff --commit ${commit}`),
  ];
}

async function previewUndo(commit, place, opener) {
  const cancel = () => {
    fill(place);
    opener.focus();
  };
  const confirm = async ({ target }) => {
    target.disabled = true;
    try {
      const done = await call("undo", { commit }, "POST");
      const said = done.commit ? ["Undone, in ", commitLink(done.commit), "."] : "It is undone already.";
      fill(place, h("p.notice.good", said));
    } catch (error) {
      fill(place, failure(error));
    }
    opener.focus();
  };
  try {
    const plan = await call("undo-preview", { commit });
    if (plan.nothing_landed) {
      fill(place, h("p.notice.good", "There is nothing to undo: the files are that way already."));
      return;
    }
    const files = plan.files.map((file) =>
      panel(
        [h("span.verb", file.action), h("span.path", file.path)],
        file.diff && unified(file.diff),
      ),
    );
    const back = h("button.button", { click: cancel }, "Cancel");
    const go = h("button.button.primary", { click: confirm }, `Undo commit ${commit}`);
    const question = h("p", h("b", "The undo would do this. "), "Later edits by others stay.");
    fill(place, h("div.preview.stack", h("div.split", question, h("div.actions", back, go)), files));
    back.focus();
  } catch (error) {
    fill(place, failure(error));
  }
}

export async function fileSheet(path) {
  const list = h("div.stack");
  const load = async (limit) => {
    const { versions, more } = await call("history", { path, limit });
    const older = () => load(limit * 4).catch((error) => fill(list, failure(error)));
    fill(
      list,
      versions.map((version, index) => versionOf(version, index === 0)),
      !versions.length && empty("No version of this is recorded."),
      more && h("button.button.more", { click: older }, "Show older"),
    );
  };
  await load(50);
  return list;
}

function versionOf(version, open) {
  const body = h("div");
  const toggle = async () => {
    if (body.firstChild || !version.number) return;
    try {
      fill(body, changeOf(await call("diff", { path: version.path, number: version.number })));
    } catch (error) {
      fill(body, failure(error));
    }
  };
  const moved = version.moved_from ? `from ${version.moved_from}` : version.moved_to && `to ${version.moved_to}`;
  const summary = h(
    "summary.who",
    h("span.number", version.number),
    agent(version.agent),
    h("span.verb", version.action),
    losses(version),
    h("span.note", moved ?? version.note),
    time(version.time),
    version.commit && commitLink(version.commit),
  );
  return h("details.panel", { toggle, open: open ? "" : null }, summary, body);
}

export async function draftSheet(draft) {
  const data = await call("draft", { draft });
  const fate = data.landed
    ? [tag("landed", "good"), commitLink(data.landed)]
    : data.mergeable !== null && (data.mergeable ? tag("merges cleanly", "good") : tag("clashes", "warn"));
  const changes = data.changes.map((change) => {
    const to = change.destination && h("span.muted", `to ${change.destination}`);
    const title = [h("span.verb", change.action), fileLink(change.path), to];
    const where = change.moved_to ? `Now, as ${change.moved_to}` : "Now";
    const now = change.current_number ? `${where}: number ${change.current_number}` : "Now: no file";
    const yours = change.base_number ? `Draft, from number ${change.base_number}` : "Draft";
    return [
      panel(
        title,
        change.diff_from_current && sideBySide(change.diff_from_current, [now, yours]),
        change.diff_from_current === "" && empty("The file holds this text now."),
      ),
      change.diff && panel(`What ${data.agent} changed`, unified(change.diff)),
    ];
  });
  return [
    h("p.about", agent(data.agent), time(data.time), fate, h("span", data.note)),
    !data.landed && h("p.muted", `An agent can land it with resolve_conflict and the draft ${draft}.`),
    changes,
    clashes(data.clashes, "Draft"),
  ];
}
