"""Finds the names that Windows would not take for an ordinary file."""

import re

_FAULTS = [
    (re.compile(":"), "a colon names an alternate stream"),
    (re.compile("[?*]"), "a name cannot hold * or ?, so use list_files and `glob` for a pattern"),
    (re.compile(r'[<>"|\x00-\x1f]'), 'a name cannot hold < > " | or a control character'),
    (re.compile(r"(?:[^/.]\.+|\.{3}| )(?:/|\Z)"), "a name cannot end in a dot or a space"),
    (
        re.compile(
            r"(?:\A|/)(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[1-9¹²³]) *(?:[./]|\Z)",
            re.IGNORECASE,
        ),
        "CON, PRN, AUX, NUL, COM1 to COM9 and LPT1 to LPT9 are devices, with any ending",
    ),
]


def fault_in(name: str) -> str | None:
    """Say what is wrong with a path that has `/` between its parts, if anything is."""
    rest = re.sub(r"\A[A-Za-z]:(?=/)", "", name)
    return next((why for pattern, why in _FAULTS if pattern.search(rest)), None)
