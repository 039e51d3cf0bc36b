"""Words an error for a model: the code, whether anything was written, why, and what to do."""

from collections.abc import Collection
from typing import Any

from ..store.base.errors import GateError
from ..store.base.limits import MESSAGE_CHARS
from ..store.base.results import present
from .render import Clashes, block, clash_blocks, clash_hint, counted, one_line, without_clashes
from .tool import Caller, Reply, Tool

_TEXT_CHARS = 8900
_REVERT = "revert_changes"
_RESOLUTION = (
    'for each clash {"clash": its name, or "*" for all shown, "take": "yours", "current" or '
    '"both"} or {"clash", "text"}.'
)


def error_reply(error: GateError, tool: Tool | None, offered: Collection[str]) -> Reply:
    fields = error.fields
    cause = "".join(
        c if c.isprintable() else ascii(c)[1:-1] for c in error.message[:MESSAGE_CHARS]
    )[:MESSAGE_CHARS]
    writes = tool is not None and tool.effect != "reads"
    opening = "Nothing was written." if writes else ""
    if error.code == "outcome_unknown":
        opening = "The change may or may not have been written."
    advice = _advice(error, tool.name if tool else "", offered)
    message = " ".join(filter(None, (opening, cause, advice)))
    details = _details(fields, with_yours=tool is not None and tool.name == _REVERT)
    text = f"{error.code}: {message}\n{details}".rstrip("\n")
    if len(text) > _TEXT_CHARS:
        text = text[:_TEXT_CHARS] + "…[cut]"
    if "clashes" in fields:
        fields = fields | {
            "clashes": [each | present(hint=clash_hint(each)) for each in fields["clashes"]]
        }
    return Reply(error.as_json() | fields | {"message": message}, text, is_error=True)


def name_look_alike(error: GateError, caller: Caller) -> None:
    """Add to the error for a missing path what was most likely meant. This may list folders."""
    if error.reason != "missing" or not error.path:
        return
    if any(sign in caller.show(error.path) for sign in "*?{"):
        error.message += " A path is no pattern: find the files with list_files and `glob`."
    elif name := caller.workspace.look_alike(error.path):
        error.message += f" Did you mean {name}?"
        error.fields["look_alike"] = name


def _advice(error: GateError, called: str, offered: Collection[str]) -> str:
    fields = error.fields
    draft = fields.get("draft") if "resolve_conflict" in offered else None
    if error.reason == "preview_changed":
        return "Call it with dry_run for a new one."
    if error.code in ("conflict", "stale_content"):
        advice = _after_conflict(fields, draft, called, error.code == "stale_content")
        if fields.get("hot") and "claim_files" in offered:
            advice += " Many are writing this file: claim_files gives you a turn."
        return advice
    if error.code == "suspect_write":
        return _after_hold(fields, draft)
    needs_read = error.code in ("partial_read", "invalid_version") or error.reason == "no_version"
    if needs_read and called != "wait_for_change":
        advice = "Call read_file, follow `cursor` to the end, and "
        if error.code == "partial_read" and called == "edit_file":
            advice = "Call read_file with that `unit`, and "
        if not draft:
            return advice + "use the version that it gives."
        if called == "write_file_if_version":
            advice += "if your text is meant as the whole file, "
        advice += f"call resolve_conflict with draft {draft} and that version in `seen`."
        if error.code == "partial_read" and called == "write_file_if_version":
            return advice + " To change only a part, use edit_file instead."
        return advice
    if error.reason == "no_name":
        land = f"Call resolve_conflict with draft {draft} and the file's whole `path`."
        return land if draft else "Add the file's name to it."
    if error.reason == "own_claim":
        land = f"Call resolve_conflict with draft {draft} and that `agent`. " if draft else ""
        return land + "If it is another's, " + _wait_for_claim(offered).lower() + "."
    if error.reason == "in_use":
        again = f"call resolve_conflict with draft {draft}" if draft else "try again"
        return f"Once it is closed, {again}."
    if error.code == "claimed":
        land = f", then call resolve_conflict with draft {draft}." if draft else "."
        return _wait_for_claim(offered) + land
    if error.code == "not_found" and "moved_to" in fields and "draft" in fields:
        land = f"resolve_conflict with draft {draft} lands it there. " if draft else ""
        return land + 'To make the old path anew, pass expected_version "new".'
    if error.reason == "no_unit":
        return "read_file with outline=true lists them."
    if error.code == "no_match":
        return (
            "Copy `old_text` from the text below." if "line" in fields else "Check with read_file."
        )
    if error.reason == "removed" and "revert_changes" in offered and called != "revert_changes":
        return "revert_changes can undo that."
    if "look_alike" in fields:
        return ""
    if error.reason in ("missing", "removed") and "list_files" in offered:
        return "list_files shows what exists."
    if error.code == "too_large" and draft:
        return f"Your change is kept as draft {draft}. Read the file again, and redo it."
    return ""


def _wait_for_claim(offered: Collection[str]) -> str:
    return "Queue with claim_files and `wait`" if "claim_files" in offered else "Try again later"


def _after_hold(fields: dict[str, Any], draft: str | None) -> str:
    if not (draft and fields["clashes"]):
        return "Send it again, corrected. If it is meant as it is, send it with `encoding`: base64."
    more = (
        f" {counted(more, 'more clash')} did not fit; * covers them."
        if (more := fields.get("more_clashes"))
        else ""
    )
    return (
        f'Call resolve_conflict with draft {draft} and for each clash {{"clash": its name, or "*" '
        'for all, "take": "current"} to land the rest and keep that part, "yours" to land it as '
        f'sent, or {{"clash", "text"}}.{more}'
    )


def _after_conflict(fields: dict[str, Any], draft: str | None, called: str, resent: bool) -> str:
    if called == _REVERT:
        if not fields.get("clashes"):
            return ""
        return f"Call it again with `resolutions`: {_RESOLUTION} `yours` is the undone text."
    clashes, mergeable = fields.get("clashes"), fields.get("mergeable")
    rewrite = called == "write_file_if_version" and fields.get("rewritable") and not resent
    by_hand = (
        f"write a text that keeps their changes, with expected_version {fields['current_version']}"
        if rewrite and fields["current_version"] != "new"
        else 'write it anew with expected_version "new"'
        if rewrite and "moved_to" not in fields
        else "call read_file and redo your change"
    )
    if mergeable and draft:
        return (
            "Nothing clashes: if your change still holds, call resolve_conflict with draft "
            f"{draft} to merge it without sending it again. Otherwise {by_hand}."
        )
    if mergeable and called == "write_file_if_version" and "moved_to" not in fields:
        return f"Nothing clashes: send the same call with merge=true, or {by_hand}."
    if clashes and draft:
        advice = f"Call resolve_conflict with draft {draft} and {_RESOLUTION}"
        if any(clash.get("cut") for clash in clashes):
            advice += (
                " To overrule a clash that is not shown in full, first see it with dry_run and "
                "max_chars, or read the whole file and pass that version in `seen`."
            )
        if more := fields.get("more_clashes"):
            advice += (
                f" It will then show {counted(more, 'more clash')}; send all resolutions each "
                'time. To settle all at once, read the whole file, and use "*" with its version '
                "in `seen`."
            )
        return advice if called == "resolve_conflict" else f"{advice} Or {by_hand}."
    kept = (
        f" Your change is kept as draft {draft}, for resolve_conflict."
        if draft and mergeable is None
        else ""
    )
    return f"Next, {by_hand}.{kept}"


def _details(fields: dict[str, Any], with_yours: bool) -> str:
    """Print each text once. Only a revert's caller has not sent the text called `yours`."""
    parts: list[str] = []
    diffs: list[str] = []
    clashes: Clashes = fields.get("clashes") or ()
    for each in fields.get("files") or [fields]:
        if each.get("current_version") and "moved_to" not in each:
            parts.append(
                f"{one_line(each['path'])[-150:]} is now at version {each['current_version']}.\n"
            )
        if each.get("diff") and not each.get("diff_shown"):
            diffs.append(without_clashes(each["diff"], clashes))
            parts += [block("Changes since your version:", diffs[-1])] if diffs[-1] else []
    for name, title in (("current", "It now reads"), ("nearest", "The nearest text")):
        if name in fields:
            parts.append(block(f"{title}, at line {fields['line']}:", fields[name] or "(removed)"))
    return "".join(parts) + clash_blocks(clashes, "".join(diffs), with_yours=with_yours)
