"""Defines the files that a seed starts with, and the marks that every change leaves in them."""

import re

FIRST_PATHS = ("a.txt", "b.txt", "in/c.txt")
PATHS = (*FIRST_PATHS, "d.txt", "new/e.txt")
TASKS = ("Run ablation", "Plot losses")
FIRST_TEXT = f"Board\n\n- {TASKS[0]}\n\nLater\n\n- {TASKS[1]}\n\nNotes\n"
MARK = r"m0\d+x"
MODE = 0o640
BOM = "\ufeff"


def marks_in(text):
    return set(re.findall(MARK, text or ""))


def with_line(text, mark, random):
    """Add a line anywhere but at the top, where a byte order mark may be."""
    lines = text.splitlines(keepends=True)
    ending = "\r\n" if "\r\n" in text else "\n"
    lines.insert(random.randint(min(1, len(lines)), len(lines)), f"line {mark}{ending}")
    return "".join(lines)
