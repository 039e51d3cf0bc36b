"""Shows what a request would do, for dry runs, and what it has done, for reverts."""

import json
from typing import Any

from ..access import Access
from ..base.paths import is_secret
from ..base.records import Draft, FileChange
from ..base.requests import Batch, Committed, Written
from ..db.tables import claims
from ..text.diff import show_diff
from ..text.encoding import as_text
from .snapshot import Snapshot
from .staging import StagedFile, Staging

_LEAST_DIFF_CHARS = 200
_CHARS_PER_CHANGE = 60


def dry_run(staging: Staging, result: Committed, batch: Batch | None, max_chars: int) -> Committed:
    """Turn a planned result into that of a dry run, which has diffs and no versions."""
    add_diffs(staging, result.files, max_chars)
    result.token = token_of(staging)
    for written in result.files:
        written.version = written.number = None
    result.changes = [
        FileChange(s.state.path, path, _before(s), s.read())
        for path, s in staging.files.items()
        if s.actions and (s.exists or s.action != "move")
    ]
    if staging.plan.lands and batch:
        draft = describe_draft(staging.view.access, staging.plan.lands, batch, max_chars)
        result.preview = draft | {"mergeable": True, "clashes": []}
    return result


def token_of(staging: Staging) -> str:
    """Sign a plan by its bytes and not its numbers, so that saving a file unchanged is harmless."""
    plan = staging.plan
    files = sorted((e.before.path, e.before.digest, e.digest, e.other) for e in plan.effects)
    folders = plan.made_folders, plan.moved_folders, plan.removed_folders
    return staging.view.signer.plan_token([*files, *folders, plan.lands and plan.lands.id])


def claims_in_the_way(snapshot: Snapshot, staging: Staging) -> list[dict[str, Any]]:
    access, agent = snapshot.access, staging.plan.actor.agent
    held = (each for each in snapshot.claims if each.granted and each.holder != agent)
    return [
        each.as_json(access.show)
        if access.allows(each.path)
        else each._replace(note=None).as_json(lambda _: "A folder above it")
        for each in claims.touching(held, staging.plan.written_paths())
    ]


def _before(staged: StagedFile) -> bytes | None:
    state = staged.state
    return state.read(0, state.size) if state.kind == "file" else None


def add_diffs(staging: Staging, files: list[Written], max_chars: int) -> None:
    """Give each file the diff of its planned change, until `max_chars` are used up."""
    for written in files:
        file = staging.files.get(written.path)
        if (
            file
            and not file.is_unread()
            and max_chars > _LEAST_DIFF_CHARS
            and not is_secret(written.path)
        ):
            old, new = as_text(file.state.read(0, file.state.size)), as_text(file.read() or b"")
            if old is not None and new is not None and not is_secret(written.path, old, new):
                share = max_chars // 2 if len(files) > 1 else max_chars
                written.diff = show_diff(old, new, max(_LEAST_DIFF_CHARS, share)).text
                max_chars -= len(written.diff)


def describe_draft(access: Access, draft: Draft, batch: Batch, max_chars: int) -> dict[str, Any]:
    """Describe a draft in a third of `max_chars`. The rest is for its diffs or its clashes."""
    left = max_chars // 3
    changes: list[dict[str, Any]] = []
    for change in batch.changes:
        if left <= 0:
            break
        edits = json.dumps(change.edits, ensure_ascii=False) if change.edits else ""
        text = change.content or edits
        shown = {"action": change.action, "path": access.show(change.path)}
        changes.append(shown | {"content": text[:left], "complete": len(text) <= left})
        left -= len(text) + len(change.path) + _CHARS_PER_CHANGE
    return {"draft": draft.id, "agent": draft.agent, "note": draft.note, "changes": changes}
