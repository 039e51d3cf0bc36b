// Shows unified hunks, in one column or side by side.

import { empty, h } from "./parts.js";

const KINDS = { " ": "same", "-": "old", "+": "new" };

/** Runs of rows: a note, unchanged lines, or old lines with the new ones in their place. */
function parse(diff) {
  const runs = [];
  let left = 0;
  let right = 0;
  for (const line of diff.replace(/\r?\n$/, "").split(/\r\n|\n|\r/)) {
    const kind = KINDS[line[0]];
    const text = line.slice(1);
    if (kind === "same") {
      runs.push({ same: { kind, text, left: left++, right: right++ } });
    } else if (kind) {
      if (!runs.at(-1)?.old) runs.push({ old: [], new: [] });
      const place = kind === "old" ? { left: left++ } : { right: right++ };
      runs.at(-1)[kind].push({ kind, text, ...place });
    } else {
      const start = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
      if (start) [left, right] = [Number(start[1]), Number(start[2])];
      runs.push({ note: line });
    }
  }
  for (const run of runs) {
    if (run.old && run.old.length === run.new.length) {
      run.old.forEach((line, index) => markChange(line, run.new[index]));
    }
  }
  return runs;
}

function markChange(...lines) {
  const [a, b] = lines.map((line) => line.text.match(/[\p{L}\p{N}]+|./gsu) ?? []);
  const most = Math.min(a.length, b.length);
  let start = 0;
  let end = 0;
  while (start < most && a[start] === b[start]) start++;
  while (end < most - start && a.at(-1 - end) === b.at(-1 - end)) end++;
  if (!start && !end) return;
  [a, b].forEach((words, side) => {
    const part = (from, to) => words.slice(from, to).join("");
    const stop = words.length - end;
    lines[side].text = [part(0, start), h("mark", part(start, stop)), part(stop)];
  });
}

const gutter = (line, side) => h(`td.gutter.${line?.kind ?? "blank"}`, line?.[side]);
const text = (line) => h(`td.code.${line?.kind ?? "blank"}`, line?.text);
const note = (run, width) => h("tr", h("td.hunk", { colspan: width }, run.note));
const columns = (...names) => h("colgroup", names.map((name) => h(`col.${name}`)));

export function unified(diff) {
  if (!diff) return empty("The text is the same.");
  const row = (line) => h("tr", gutter(line, "left"), gutter(line, "right"), text(line));
  const rows = parse(diff).map((run) =>
    "note" in run ? note(run, 3) : (run.same ? [run.same] : [...run.old, ...run.new]).map(row),
  );
  return h("table.diff", columns("narrow", "narrow", "rest"), h("tbody", rows));
}

export function sideBySide(diff, titles) {
  const row = (a, b) => h("tr", gutter(a, "left"), text(a), gutter(b, "right"), text(b));
  const rows = parse(diff).map((run) => {
    if ("note" in run) return note(run, 4);
    if (run.same) return row(run.same, run.same);
    const length = Math.max(run.old.length, run.new.length);
    return Array.from({ length }, (_, index) => row(run.old[index], run.new[index]));
  });
  const head = h("thead", h("tr", titles.map((title) => h("th", { colspan: 2 }, title))));
  return h("table.diff", columns("narrow", "rest", "narrow", "rest"), head, h("tbody", rows));
}
