// The conflict rate as a line, over bars for how much was written.

import { counted, empty, h, number, percent, svg } from "./parts.js";

const HEIGHT = 150;
const FEWEST_POINTS = 20;
const [LEFT, RIGHT, TOP, BOTTOM] = [38, 34, 8, 22];
const FORMATS = {
  minute: { hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  hour: { weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  day: { month: "short", day: "numeric", timeZone: "UTC" },
};

const attempts = (point) => point.writes + point.conflicts;

export function chart({ series, period, width }) {
  const first = series.findIndex(attempts);
  if (first < 0) return empty("No agent has written in this period.");
  const points = series.slice(Math.min(first, series.length - FEWEST_POINTS));
  const busiest = Math.max(...points.map(attempts));
  const highest = Math.max(...points.map((point) => point.conflict_rate));
  const top = Math.max(0.2, Math.ceil(highest * 5) / 5);
  const most = busiest + (busiest % 2);
  const step = (width - LEFT - RIGHT) / points.length;
  const x = (index) => LEFT + (index + 0.5) * step;
  const y = (share) => TOP + (1 - share) * (HEIGHT - TOP - BOTTOM);
  const when = (point) => new Date(point.time).toLocaleString(undefined, FORMATS[period]);

  const grid = [0, 0.5, 1].map((share) => [
    svg("line.rule", { x1: LEFT, x2: width - RIGHT, y1: y(share), y2: y(share) }),
    svg("text.end", { x: LEFT - 7, y: y(share) + 4 }, percent(share * top)),
    svg("text", { x: width - RIGHT + 7, y: y(share) + 4 }, number(share * most)),
  ]);
  const every = 2 * Math.ceil(50 / step);
  const ticks = points.map(
    (point, index) =>
      index % every === every / 2 && svg("text.mid", { x: x(index), y: HEIGHT - 4 }, when(point)),
  );
  const active = points.map((point, index) => [point, index]).filter(([point]) => attempts(point));
  const marks = active.map(([point, index]) => {
    const height = y(0) - y(attempts(point) / most);
    const size = { width: step * 0.7, height, rx: 1.5 };
    const counts = `${counted(point.writes, "write")}, ${counted(point.conflicts, "conflict")}`;
    return svg(
      "g",
      svg("title", `${when(point)}: ${counts} (${percent(point.conflict_rate)})`),
      svg("rect.bar", { x: x(index) - step * 0.35, y: y(0) - height, ...size }),
      svg("circle.point", { cx: x(index), cy: y(point.conflict_rate / top), r: 2.2 }),
    );
  });
  // With nothing written there is no rate, so the line breaks there.
  const steps = active.map(([point, index], at) => {
    const joined = active[at - 1]?.[1] === index - 1;
    return `${joined ? "L" : "M"}${x(index)} ${y(point.conflict_rate / top)}`;
  });
  const latest = percent(active.at(-1)[0].conflict_rate);
  const label = `Conflict rate by ${period}: at most ${percent(highest)}, and last ${latest}`;
  const frame = { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label };
  return [
    svg("svg.chart", frame, grid, ticks, marks, svg("path.line", { d: steps.join("") })),
    h("p.legend", h("span.key-line", "Conflict rate"), h("span.key-bar", `Attempts per ${period}`)),
  ];
}
