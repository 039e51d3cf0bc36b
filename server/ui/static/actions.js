// Every change takes the same steps: preview it, settle its clashes, and confirm it.

import { call } from "./api.js";
import { unified } from "./diff.js";
import { nudge } from "./live.js";
import { button, commitLink, fill, focusLike, h, panel, tag } from "./parts.js";

const place = document.getElementById("action");
let latest = 0;

export const failure = (error) => h("p.notice", { role: "alert" }, error.message);

export function dismiss() {
  latest++;
  fill(place);
}

/**
 * Offers the action `name` with the arguments in `query`. The other fields are its wording: the
 * `question` over the preview, the `confirm` button, what is said when it is `done` or there is
 * `nothing` to do, and the name for `yours` in a clash. With `message`, it asks for one.
 */
export function propose(action) {
  const opener = document.activeElement;
  const turn = ++latest;
  const taken = {};
  const query = (more) => ({ ...action.query, take: JSON.stringify(taken), ...more });
  const leave = (...content) => {
    fill(place, content);
    focusLike(opener, place.parentNode);
  };
  const present = (question, first, ...content) => {
    const back = button("Cancel", () => leave());
    const head = h("div.split", h("p", question), h("div.actions", back, first));
    fill(place, h("div.preview.stack", head, content));
    back.focus();
  };

  function settle(clashes, refusal) {
    const next = button("Preview", () => preview(clashes), ".primary");
    const update = () => (next.disabled = !clashes.every((each) => taken[each.clash]));
    update();
    const choose = (clash) => choice(clash, action.yours, taken, update);
    const question = h("b", "Choose what stands in each place.");
    present(question, next, failure(refusal), clashes.map(choose));
  }

  /** Shows new clashes, or the `earlier` ones again if the choices for them do not work. */
  function refused(error, earlier) {
    const clashes = error.body?.clashes?.length ? error.body.clashes : error.status === 400 && earlier;
    if (clashes) settle(clashes, error);
    else leave(failure(error));
  }

  async function confirm(more) {
    try {
      const done = await call(action.name, query(more), "POST");
      if (turn === latest) leave(outcome(action, done));
    } catch (error) {
      if (turn === latest) refused(error);
    }
    nudge();
  }

  async function preview(clashes) {
    const plan = await call(`${action.name}-preview`, query()).catch((error) => error);
    if (turn !== latest) return;
    if (plan instanceof Error) return refused(plan, clashes);
    if (plan.nothing_landed && action.nothing) return leave(h("p.notice.good", action.nothing));
    const label = { "aria-label": action.message, placeholder: action.message };
    const message = action.message && h("textarea", label);
    const go = button(action.confirm, () => {
      go.disabled = true;
      confirm({ shown: plan.shown ?? "", message: message?.value ?? "" });
    }, ".primary");
    const idle = plan.nothing_landed && h("p.muted", "No file changes, and the draft is dropped.");
    present(action.question, go, message, idle, plan.nothing_landed ? [] : plan.files.map(planned));
    if (message) {
      go.disabled = true;
      message.addEventListener("input", () => (go.disabled = !message.value.trim()));
      message.focus();
    }
  }

  fill(place, h("p.muted", "Working out what that would do…"));
  return preview();
}

function outcome(action, done) {
  const inGit = done.git_commit && `git commit ${done.git_commit.slice(0, 10)}`;
  const commit = inGit || (done.commit && commitLink(done.commit));
  const said = [action.done, commit && [", in ", commit], "."];
  return [
    h("p.notice.good", done.nothing_landed ? (action.nothing ?? "The draft is dropped.") : said),
    (done.warnings ?? []).map((text) => h("p.notice.warn", text)),
  ];
}

function choice(clash, yours, taken, chosen) {
  const sides = { current: "Keep what is there now", yours: `Take ${yours.toLowerCase()}`, both: "Keep both" };
  const option = ([side, text]) => {
    const change = () => {
      taken[clash.clash] = side;
      chosen();
    };
    const checked = taken[clash.clash] === side ? "" : null;
    return h("label", h("input", { type: "radio", name: clash.clash, checked, change }), " ", text);
  };
  return panel(
    [tag("clash", "warn"), clash.clash.replace(/#\w+$/, "")],
    h("div.pair", h("b", "Now"), h("b", yours), h("pre", clash.current), h("pre", clash.yours)),
    h("div.actions", { role: "radiogroup" }, Object.entries(sides).map(option)),
  );
}

/** Says what becomes of one file, as in "move from a to b". */
export function heading(file) {
  const verb = (text) => h("span.verb", `${text} `);
  const from = file.moved_from && [verb("from"), h("span.path", `${file.moved_from} `), verb("to")];
  const action = file.action === "delete" ? tag("delete ", "bad") : verb(file.action);
  return [action, from, h("span.path", file.path)];
}

function planned(file) {
  const remarks = [
    file.holder && h("span.muted", `held by ${file.holder}`),
    file.committed_in_git && tag("git has committed this work", "warn"),
  ];
  return panel([heading(file), remarks], file.diff && unified(file.diff));
}
