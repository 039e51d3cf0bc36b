"""Defines the tools that change files. Each is one request to the store's one commit path."""

import json
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from ..store.base.limits import PAGE_CHARS
from ..store.base.names import conversation_of
from ..store.base.records import UNDO_TOOL, Actor
from ..store.base.requests import (
    Action,
    Batch,
    Committed,
    Dependency,
    Edit,
    Request,
    Resolution,
    Resolve,
    Revert,
)
from ..store.base.results import present, repair_fields, written_fields
from . import changes
from .changes import CommitChanges, ResolveConflict, RevertChanges, Signed, change_of
from .render import block, clash_blocks, counted, one_line, quoted, without_clashes
from .tool import Caller, Reply, Tool

if TYPE_CHECKING:
    from ..store.workspace import Job

_CHARS_PER_CHANGE = 60
_FILES_IN_FULL = 50
_FILES_LEFT = 20
_VERBS = {
    "write": "written",
    "edit": "edited",
    "append": "appended to",
    "delete": "deleted",
    "move": "moved",
    "restore": "restored",
    "revert": "reverted",
    "recover": "recovered",
    "mkdir": "made",
}


def _single(
    name: str,
    description: str,
    arguments: type[Signed],
    action: Action,
    *,
    groups: bool = False,
) -> Tool:
    """Make the tool for one kind of change."""

    def job(caller: Caller, args: Signed) -> "Job":
        preview = PAGE_CHARS * 9 // 10 if vars(args).get("dry_run") else None
        return _job(caller, name, args, Batch((change_of(action, args),)), preview)

    def run(caller: Caller, args: Signed) -> Reply:
        return _run(caller, job(caller, args), listed=False)

    effect = "adds" if action == "append" else "replaces"
    return Tool(name, description, arguments, run, effect, job if groups else None)


def commit_changes(caller: Caller, args: CommitChanges) -> Reply:
    batch = Batch(
        tuple(change_of(item.action, item) for item in args.changes),
        tuple(Dependency(item.path, item.version) for item in args.depends_on),
    )
    return _run(caller, _job(caller, "commit_changes", args, batch, None))


def resolve_conflict(caller: Caller, args: ResolveConflict) -> Reply:
    edits = tuple(Edit(item.old_text, item.new_text) for item in args.edits)
    request = Resolve(args.draft, _resolutions(args), tuple(args.seen), path=args.path, edits=edits)
    preview = max(args.max_chars or PAGE_CHARS * 8 // 10, 2000) if args.dry_run else None
    return _run(caller, _job(caller, "resolve_conflict", args, request, preview))


def revert_changes(caller: Caller, args: RevertChanges) -> Reply:
    request = Revert(args.commit, args.by, args.since, args.path, _resolutions(args), args.recover)
    preview = PAGE_CHARS // 2 if args.dry_run else None
    if args.turns:
        own = conversation_of(caller.name(None))
        by = conversation_of(args.by or own)
        request = request._replace(by=by, turns=args.turns, in_turn=by == own)
    # The rest of a turn still stands after an undo in one path.
    tool = UNDO_TOOL if args.turns and not args.path else "revert_changes"
    return _run(caller, _job(caller, tool, args, request, preview))


def _resolutions(args: ResolveConflict | RevertChanges) -> dict[str, Resolution]:
    return {item.clash: Resolution(item.take, item.text) for item in args.resolutions}


def _job(caller: Caller, tool: str, args: Signed, request: Request, preview: int | None) -> "Job":
    if preview and caller.client.max_bytes:
        preview = min(preview, caller.client.max_bytes // 3)  # A character may take three bytes.
    actor = Actor(
        caller.name(args.agent),
        tool,
        args.note or None,
        args.idempotency_key or None,
        _size(request),
    )
    memory, confirm = caller.memory(args.agent), None if preview else vars(args).get("confirm")
    return caller.workspace.job(request, actor, memory, preview, caller.checkpoint, confirm)


def _run(caller: Caller, job: "Job", *, listed: bool = True) -> Reply:
    ((_, result),) = caller.workspace.commit_all([job])
    return job_reply(caller, job, result, listed=listed)


def job_reply(
    caller: Caller, job: "Job", result: Committed | Exception, *, listed: bool = False
) -> Reply:
    """Raise a job's error. A `listed` reply has a list of files, even if there is only one."""
    if isinstance(result, Exception):
        raise result
    request, dry_run = job.request, bool(job.preview_chars)
    files = _that_fit([written_fields(each, caller.show) for each in result.files])
    more = len(result.files) - len(files)
    data: dict[str, Any] = dict(files[0]) if files else {}
    if listed:
        data = (
            data if len(files) == 1 else present(merged=any(w.merged for w in result.files))
        ) | {"files": files}
    data |= {"commit": result.commit} | result.preview
    data |= present(replayed=result.replayed, nothing_landed=result.nothing_landed, dry_run=dry_run)
    text = _text(request, result, files, dry_run) + (
        f"\nAnd {more} more: see list_versions." if more else ""
    )
    if isinstance(request, Resolve | Revert):
        repair = repair_fields(result, caller.show)
        if (more_left := len(result.left) - _FILES_LEFT) > 0:
            repair |= {"left": repair["left"][:_FILES_LEFT], "more_left": more_left}
        data, text = data | repair, text + _repair_text(repair, result)
    if len(files) > _FILES_IN_FULL:
        data["files"] = [_brief(each) for each in files]
    return Reply(data | present(more_files=more or None), text)


def _brief(file: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in file.items() if name not in ("action", "partial")}


def _that_fit(files: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if len(files) <= _FILES_IN_FULL:
        return files
    sizes = accumulate(len(json.dumps(_brief(each), separators=(",", ":"))) for each in files)
    return files[: sum(size <= PAGE_CHARS * 11 // 10 for size in sizes)]


def _size(request: Request) -> int:
    """Estimate how many characters the caller had to generate."""
    if isinstance(request, Resolve):
        texts = (len(name) + len(each.text or "") for name, each in request.resolutions.items())
        edits = (len(each.old_text) + len(each.new_text) for each in request.edits)
        return _CHARS_PER_CHANGE + sum(texts) + sum(edits)
    if not isinstance(request, Batch):
        return _CHARS_PER_CHANGE
    return sum(
        _CHARS_PER_CHANGE
        + len(change.content)
        + sum(len(e.old_text) + len(e.new_text) for e in change.edits)
        for change in request.changes
    )


def _text(request: Request, result: Committed, files: list[dict[str, Any]], dry_run: bool) -> str:
    lines: list[str] = []
    if dry_run:
        lines.append("Dry run: nothing was written.")
    if result.replayed:
        lines.append("Replayed: this call had landed already, and changed nothing now.")
    if result.nothing_landed:
        what = "Nothing can be done" if result.left else "Nothing of it lands"
        if isinstance(request, Revert) and request.recover and not (files or result.left):
            what = "No overwritten work was found (to undo a change, give its `commit` alone)"
        lines.append(f"{what}: the files stay as they are.")
    for each in files:
        parts = [
            f"{one_line(each['path'])} {'would be ' if dry_run else ''}{_VERBS[each['action']]}"
        ]
        if result.nothing_landed:
            parts = [one_line(each["path"])]
        if "moved_from" in each:
            parts[0] += f" from {one_line(each['moved_from'])}"
        if "replacements" in each:
            parts.append(counted(sum(each["replacements"]), "place"))
        if each["version"]:
            partial = "partial" in each and len(files) <= _FILES_IN_FULL
            parts.append(f"version {each['version']}{' (not for a whole write)' * partial}")
        if "new_matches" in each:
            parts.append(f"replace_all also changed {each['new_matches']} that others had added")
        if "syntax_error_line" in each:
            parts.append(f"WARNING: it has a syntax error now, at line {each['syntax_error_line']}")
        if "shrank_from_bytes" in each:
            parts.append(f"most of its {each['shrank_from_bytes']} bytes are gone")
        if "committed_in_git" in each:
            parts.append("this undoes work that git has committed")
        if result.commit and len(files) == 1:
            parts.append(f"commit {result.commit}")
        if "merged" in each and not dry_run:
            parts.append(
                "merged" + ("; what it has that you did not send:" if "diff" in each else "")
            )
        lines.append(" | ".join(parts))
        lines += [each["diff"].rstrip("\n")] if each.get("diff") else []
        lines += [_both_added(each["both_added"])] if "both_added" in each else []
    if result.commit and len(files) != 1:
        lines.insert(0, f"commit {result.commit}: {counted(len(result.files), 'path')}")
    return "\n".join(lines) + _preview_text(result.preview)


def _both_added(places: list[list[str]]) -> str:
    pairs = (f"theirs {quoted(theirs)} and yours {quoted(yours)}" for theirs, yours in places)
    return f"Both sides added at one place: {'; '.join(pairs)}. Check that they fit together."


def _repair_text(fields: dict[str, Any], result: Committed) -> str:
    lines = [
        f"Left alone: {one_line(e['path'])}: {one_line(e['why'])}" for e in fields.get("left", ())
    ]
    if more := fields.get("more_left"):
        lines.append(f"And {more} more are left alone.")
    lines += (f"{one_line(e['path'])} is claimed by {e['holder']}." for e in result.claims)
    if result.token and not result.nothing_landed:
        lines.append(f'To do exactly this, call again with confirm "{result.token}".')
    return "".join(f"\n{line}" for line in lines)


def _preview_text(preview: dict[str, Any]) -> str:
    if not preview:
        return ""
    parts = [f"\nDraft {preview['draft']} by {preview['agent']}:\n"]
    for change in preview["changes"]:
        title = (
            f"{change['action']} {one_line(change['path'])}{'' if change['complete'] else ' (cut)'}"
        )
        parts.append(block(title, change["content"]))
    clashes = preview.get("clashes", ())
    if diff := without_clashes(preview.get("diff") or "", clashes):
        parts.append(block("Changes since it was written:", diff))
    if not preview.get("mergeable"):
        more = preview.get("more_clashes")
        why = f"{more} more clashes are not shown." if more else preview.get("why", "")
        parts.append(f"It cannot land as it is. {why}".rstrip() + "\n")
    return "".join(parts) + clash_blocks(clashes, diff, with_yours=True)


WRITE_FILE = _single(
    "write_file_if_version",
    "Create or replace a whole file, only if it is still at `expected_version`. Otherwise nothing "
    "is written, and the conflict shows what changed and how to go on. Makes parent folders. "
    "Returns the new version.",
    changes.WriteFile,
    "write",
    groups=True,
)
EDIT_FILE = _single(
    "edit_file",
    "Replace literal passages, all or none: the cheapest way to change a file. Each `old_text` "
    "must match once, and then needs no version. Or give a `unit` that you have read in its place.",
    changes.EditFile,
    "edit",
    groups=True,
)
APPEND_FILE = _single(
    "append_file",
    "Add text at the end of a file, on a new line, creating the file if need be. Without "
    "`expected_version` it never conflicts.",
    changes.AppendFile,
    "append",
    groups=True,
)
RESOLVE_CONFLICT = Tool(
    "resolve_conflict",
    "Land a refused write without sending it again: merges its `draft` into the files as they are "
    "now. Each clash needs its exact name (* for all shown), and `take` or replacement `text`.",
    ResolveConflict,
    resolve_conflict,
    "replaces",
)
COMMIT_CHANGES = Tool(
    "commit_changes",
    "Change several files, all or nothing. write, edit, append, delete and move take their own "
    "tool's arguments; restore takes path, an old `number` and expected_version; mkdir takes path.",
    CommitChanges,
    commit_changes,
    "replaces",
)
DELETE_FILE = _single(
    "delete_file",
    "Delete a file, whose history stays, or an empty folder. Any current version will do.",
    changes.DeleteFile,
    "delete",
)
MOVE_FILE = _single(
    "move_file",
    "Move or rename a file or folder, with its history. Never overwrites.",
    changes.MoveFile,
    "move",
)
REVERT_CHANGES = Tool(
    "revert_changes",
    "Undo a `commit`, your last `turns` before this one, or all changes `by` an agent, keeping "
    "later edits.",
    RevertChanges,
    revert_changes,
    "replaces",
)
