"""`casgate stats` shows what conflicts cost."""

import argparse
import textwrap
from typing import Any

from ...store.workspace import PERIODS
from ..frame import emit
from ..terminal import counted, local_time, paint, table
from .common import add_common, add_path, opened

_PERIODS_SHOWN = 12
_BAR = 20
_COLUMNS = ("writes", "conflicts", "rate", "merges", "~wasted", "~saved")


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    parser.add_argument(
        "--by",
        choices=PERIODS,
        help="the rate over the last 60 minutes, 48 hours or 60 days; default: by how busy it is",
    )
    add_common(
        parser,
        "stats",
        "stats plan.md --by day",
        more="The conflict rate is conflicts / (writes + conflicts). Wasted tokens were sent in\n"
        "refused writes. Saved ones did not have to be sent again, thanks to a merge or a\n"
        "draft. Both are estimated from size.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        data = workspace.statistics([path], args.by)
        workspace.history.check_known(path)
    return emit(args, data, lambda: _lines(data))


def _lines(data: dict[str, Any]) -> list[str]:
    if not data["agents"]:
        return ["No agent has written here."]
    lines = [
        paint(
            f"{counted(data['writes'], 'write')}, {counted(data['conflicts'], 'conflict')}", "bold"
        )
        + f" ({data['conflict_rate']:.1%}), {counted(data['merges'], 'merge')}, "
        f"{counted(data['resolved'], 'draft')} landed, "
        f"{counted(data['outside_changes'], 'change')} from outside",
        f"Tokens: about {data['estimated_tokens_wasted']:,} wasted and "
        f"{data['estimated_tokens_saved']:,} saved ({data['tokens_note']})",
    ]
    active = [each for each in data["over_time"] if each["writes"] or each["conflicts"]]
    if active:
        rows = [
            (
                each["time"][:10] if data["period"] == "day" else local_time(each["time"])[:16],
                each["writes"],
                each["conflicts"],
                f"{each['conflict_rate']:.0%}",
                "#" * round(_BAR * each["conflict_rate"]),
            )
            for each in active[-_PERIODS_SHOWN:]
        ]
        lines += ["", table((data["period"], "writes", "conflicts", "rate", ""), rows)]
    if files := data["hot_files"]:
        rows = [(each["path"], *_cells(each), "rising" * each["rising"]) for each in files]
        lines += ["", table(("hottest files", *_COLUMNS, ""), rows)]
    lines += ["", table(("agent", *_COLUMNS), [(a["agent"], *_cells(a)) for a in data["agents"]])]
    for file in files:
        if file["advice"]:
            trend = "has risen to" if file["rising"] else "stays at"
            title = f"{file['path']}: the conflict rate {trend} {file['recent_rate']:.0%}."
            advice = textwrap.fill(file["advice"], 78, initial_indent="  ", subsequent_indent="  ")
            lines += ["", paint(title, "yellow"), advice]
    return lines


def _cells(figures: dict[str, Any]) -> tuple[object, ...]:
    return (
        figures["writes"],
        figures["conflicts"],
        f"{figures['conflict_rate']:.0%}",
        figures["merges"],
        figures["estimated_tokens_wasted"],
        figures["estimated_tokens_saved"],
    )
