"""Draws cost against the number of agents, as an SVG that follows the reader's colour scheme."""

import math
from collections.abc import Iterator, Mapping

from casgate.server.demo.scenarios import SCENARIOS, Result

WIDTH, HEIGHT = 820, 440
LEFT, RIGHT, TOP, BOTTOM = 64, 520, 72, 384
LOWEST, HIGHEST = 0.01, 2000
LABEL_HEIGHT = 36

# Light, then dark. The chart has its own background, since a page's theme can differ from the
# system's.
COLOURS = {
    "paper": ("#ffffff", "#14181f"),
    "ink": ("#1c2128", "#e8ecf1"),
    "faint": ("#5a6472", "#9ba6b4"),
    "grid": ("#e2e6eb", "#2c333d"),
    "gate_racing": ("#c23b22", "#ff8266"),
    "gate": ("#a86a00", "#f0b445"),
    "merge": ("#0b6bcb", "#62b0ff"),
    "no_gate": ("#1c2128", "#e8ecf1"),
    "edit": ("#0d7d62", "#45cfa8"),
}


def chart(results: Mapping[str, Mapping[int, Result]]) -> str:
    most = max(next(iter(results.values())))
    light, dark = (" ".join(f".{k}{{color:{v[i]}}}" for k, v in COLOURS.items()) for i in (0, 1))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" '
        f'height="{HEIGHT}" role="img" font-family="system-ui, sans-serif" font-size="13">',
        "<title>Cost against the number of agents, for each scenario of the demo</title>",
        f"<style>text,rect,circle{{fill:currentColor}} path{{fill:none;stroke:currentColor}}\n"
        f"{light}\n@media (prefers-color-scheme:dark){{{dark}}}</style>",
        f'<rect class="paper" width="{WIDTH}" height="{HEIGHT}" rx="8"/>',
        _text("ink", 20, 30, "What agents pay to save their work to one plan", _bold(17)),
        _text("faint", 20, 50, "Tool arguments sent, in whole writes of a 10 KB plan (log scale)"),
        *_axes(most),
        *_series(results, most),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _x(agents: int, most: int) -> float:
    return round(LEFT + (RIGHT - LEFT) * agents / most, 1)


def _y(cost: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * math.log(cost / LOWEST, HIGHEST / LOWEST), 1)


def _bold(size: int) -> str:
    return f' font-size="{size}" font-weight="600"'


def _text(colour: str, x: float, y: float, words: str, more: str = "") -> str:
    return f'<text class="{colour}" x="{x:g}" y="{y:g}"{more}>{words}</text>'


def _axes(most: int) -> Iterator[str]:
    for cost in (0.01, 0.1, 1, 10, 100, 1000):
        yield f'<path class="grid" d="M{LEFT} {_y(cost)}H{RIGHT}"/>'
        yield _text("faint", LEFT - 8, _y(cost) + 4, f"{cost:,}", ' text-anchor="end"')
    centred = ' text-anchor="middle"'
    for agents in (2, 5, *range(10, most + 1, 10)):
        yield _text("faint", _x(agents, most), BOTTOM + 20, str(agents), centred)
    yield _text("faint", (LEFT + RIGHT) / 2, BOTTOM + 42, "agents", centred)


def _series(results: Mapping[str, Mapping[int, Result]], most: int) -> Iterator[str]:
    label_y = 0.0
    for name in sorted(results, key=lambda name: -results[name][most].cost):
        points = [(_x(n, most), _y(result.cost)) for n, result in results[name].items()]
        last, (_, end_y) = results[name][most], points[-1]
        # no_gate lies on top of merge, so it is dotted and has no markers.
        dotted = name == "no_gate"
        stroke = 'stroke-width="2" stroke-dasharray="2 5"' if dotted else 'stroke-width="3"'
        route = "L".join(f"{x} {y}" for x, y in points)
        yield f'<path class="{name}" {stroke} d="M{route}"/>'
        if not dotted:
            yield from (f'<circle class="{name}" cx="{x}" cy="{y}" r="3.5"/>' for x, y in points)
        label_y = max(end_y - 16, label_y + LABEL_HEIGHT, TOP + 4)
        yield f'<path class="{name}" d="M{RIGHT + 7} {end_y}L{RIGHT + 26} {label_y - 4:g}"/>'
        figure = f"{name}: {last.cost:,.{0 if last.cost > 10 else 1}f} ({last.landed} landed)"
        yield _text(name, RIGHT + 32, label_y, figure, _bold(13))
        yield _text("faint", RIGHT + 32, label_y + 15, SCENARIOS[name].summary, ' font-size="12"')
