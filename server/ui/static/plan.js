// Says what a preview holds, how it differs from the one before, and what came of it.

import { unified } from "./diff.js";
import { commitLink, counted, h, notice, panel, route, tag, time } from "./parts.js";

const MOST_NEWS = 8;

/** Says what becomes of one file, as in "move from a to b". */
export function heading(file) {
  const verb = (text) => h("span.verb", `${text} `);
  const from = file.moved_from && [verb("from"), h("span.path", `${file.moved_from} `), verb("to")];
  const action = file.action === "delete" ? tag("delete ", "bad") : verb(file.action);
  return [action, from, h("span.path", file.path)];
}

/** `free` is called with a claim that the person wants to release. */
export function planned(plan, free) {
  const file = (each) => {
    const remarks = [
      each.holder && h("span.muted", `held by ${each.holder}`),
      each.merged && tag("merged with newer changes", "good"),
      each.committed_in_git && tag("git has committed this work", "warn"),
    ];
    return panel([heading(each), remarks], each.diff && unified(each.diff));
  };
  const claim = (each) => {
    const click = (event) => {
      event.preventDefault();
      free(each);
    };
    const link = h("a", { href: route({ release: each.path, by: each.holder }), click }, "Release…");
    const note = each.note && ` (${each.note})`;
    const remedy = each.in_reach ? link : "casgate release frees it.";
    return notice("warn", `${each.path} is claimed by ${each.holder}`, note, ", which ends ", time(each.expires), ". ", remedy);
  };
  return [
    plan.branch && h("p", "The commit goes on the branch ", h("b", plan.branch), "."),
    plan.claims?.map(claim),
    caveats(plan),
    plan.nothing_landed ? h("p.muted", "No file changes.") : plan.files.map(file),
  ];
}

const caveats = ({ warnings = [], left = [] }) => [
  warnings.map((text) => notice("warn", text)),
  left.map(({ path, why }) => notice("warn", h("span.path", path), ` is left as it is: ${why}`)),
];

export function outcome(action, done) {
  const inGit = done.git_commit && `git commit ${done.git_commit.slice(0, 10)}`;
  const commit = inGit || (done.commit && commitLink(done.commit));
  const said = [action.done, commit && [", in ", commit], "."];
  return [notice("good", done.nothing_landed ? (action.nothing ?? "The draft is dropped.") : said), caveats(done)];
}

/** Returns a notice if a plan is not the one that was shown, other than by the person's choices. */
export function whatChanged(shown, plan, refusal) {
  const paths = ({ files = [] }) => new Set(files.map((each) => each.path));
  const [before, after] = [paths(shown), paths(plan)];
  const both = refusal && plan.token;
  const news = [
    ...Object.values(plan.last ?? {})
      .filter(({ path, number }) => number > shown.last[path]?.number)
      .map(lastChange),
    ...[...after].filter((path) => both && !before.has(path)).map((path) => `${path} is now part of it.`),
    ...[...before].filter((path) => both && !after.has(path)).map((path) => `${path} is no longer part of it.`),
    ...(both && shown.branch !== plan.branch ? [`git is now on ${plan.branch ?? "no branch"}.`] : []),
  ];
  if (refusal ? plan.token === shown.token : !news.length) return null;
  const rest = news.length - MOST_NEWS;
  return notice(
    "warn",
    h("b", "Things have changed since you last looked, so nothing was done yet. "),
    news.slice(0, MOST_NEWS).join(" "),
    rest > 0 && ` And ${counted(rest, "more change")}.`,
    plan.token ? " This is what it would do now." : " Please choose again.",
  );
}

export function lastChange({ path, agent, action }) {
  const who = agent === "outside" ? "Something outside casgate" : agent;
  return `${who} has ${action === "delete" ? "deleted" : "changed"} ${path}.`;
}
