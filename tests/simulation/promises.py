"""Checks a run against docs/guarantees.md. Each check yields what it finds broken.

Every change adds a mark of its own, and no agent means to take one out. So a lost update is a mark
that has gone, and a retry that landed twice is a mark in two commits.
"""

import re
from itertools import combinations, takewhile

from .texts import BOM, FIRST_PATHS, MARK, MODE, marks_in

_EXPECTED_ERRORS = (
    *("conflict", "stale_content", "partial_read", "busy"),
    *("not_found", "no_match", "ambiguous_match", "invalid_arguments", "invalid_version"),
)
_CHANGES_OF_TEXT = ("write", "edit", "append")


class Known(str):
    """A limit that docs/guarantees.md states. It is counted, and does not fail its seed."""


def broken(record):
    for check in _CHECKS:
        for finding in check(record):
            yield type(finding)(f"{check.__name__}: {finding}")


def one_winner(record):
    """A change that was not merged follows its version directly, and a refused one is nowhere."""
    landed_later = {call.draft_of for call in record.calls}
    for call in record.calls:
        versions = record.versions_by(call)
        if call.error and not call.in_doubt and call not in landed_later:
            in_files = any(call.mark in text for text in record.files.values())
            if versions or (in_files and not _may_be_copied(record, call.mark)):
                yield f"{call.mark} got {call.error}, but has landed"
        elif call.succeeded and call not in landed_later:
            for change in call.changes:
                base = call.agent.numbers.get(change.get("expected_version"))
                path = change.get("path", change.get("source"))
                first = next((each for each in versions if each.path == path), None)
                if base and first and not change.get("merge") and first.number != base + 1:
                    yield f"{call.mark} was made from number {base}, and became {first}"


def version_is_a_receipt(record):
    """An agent sends back all that it was sent, so its changes take nothing out."""
    for version in record.versions:
        if version.notes and version.before and version.action in _CHANGES_OF_TEXT:
            lost = marks_in(version.before.text) - marks_in(version.text)
            titles = "Notes" in (version.before.text or "") and "Notes" not in version.text
            if lost or titles:
                yield f"{version} replaced {sorted(lost) or 'text'} unseen"


def outside_edits_count(record):
    in_files, in_history = _marks(record.files.values()), _marks(v.text for v in record.versions)
    has_moved = any(each.action in ("move", "delete") for each in record.versions)
    for save in record.outsider.saves:
        if save.mark in record.outsider.overwritten or save.mark in in_files:
            continue
        if record.weather.power_cuts and save.mark in _marks(record.spares) - in_history:
            yield Known("a power cut left outside bytes only in a spare file")
        elif save.mark not in in_history:
            yield f"{save.mark} is in no file and no version"
        elif save.appends and not has_moved and not _saved_over(record, [save.path], save.moment):
            yield f"{save.mark} was appended, and is not in the file"


def acknowledged_is_durable(record):
    in_files = _marks(record.files.values())
    deleted = _marks(v.before.text for v in record.versions if v.action == "delete" and v.before)
    for call in record.calls:
        if not call.succeeded or not call.reply.get("commit"):
            continue
        history = record.histories[call.agent.store]
        files = call.reply.get("files", [call.reply])
        for file in files:
            version = history.get((file["path"], file["number"]))
            if call.draft_of and version and version.commit != call.reply["commit"]:
                continue  # The draft had nothing left to change in this file.
            if not version or (call.mark not in version.notes and not call.reply.get("replayed")):
                yield f"{call.mark} was acknowledged, and is not {file['path']} {file['number']}"
            elif version.commit > call.reply["commit"] and record.weather.power_cuts:
                yield Known("a power cut gave a commit a later number")
            elif version.commit != call.reply["commit"]:
                yield f"{call.mark} was told commit {call.reply['commit']}, not {version.commit}"
        work = call.draft_of or call
        if not work.adds_its_mark:
            continue
        is_gone = work.mark not in in_files | deleted | record.outsider.overwritten
        if is_gone and not _saved_over(record, [file["path"] for file in files], call.moment):
            yield f"{work.mark} was acknowledged, and is in no file"


def lands_whole_and_once(record):
    for call in record.calls:
        versions = record.versions_by(call)
        if len({each.commit for each in versions}) > 1:
            yield f"{call.mark} has landed twice"
        if versions and not any(each.draft_of is call for each in record.calls):
            wanted = {change.get("path", change.get("destination")) for change in call.changes}
            wanted -= {change.get("source") for change in call.changes}
            if missing := wanted - {each.path for each in versions}:
                yield f"{call.mark} has landed without {sorted(missing)}"
    for path in record.files:
        if ".casgate" in path:
            yield f"{path} is left over"


def history_agrees(record):
    """The history has what was read and what is in the files, and blames nobody wrongly."""
    for history in record.histories.values():
        last = {version.path: version.text for version in history.values()}
        if {path: text for path, text in last.items() if text is not None} != record.files:
            yield "the last versions are not the files"
    if record.weather.stores == 1 and not record.outsider.saves:
        for version in record.versions:
            if not version.notes and not (version.number == 1 and version.path in FIRST_PATHS):
                yield f"{version} is by {version.agent}, who changed nothing"
    for call in record.calls:
        # A read that cannot get a lock gives the number that it expects a change to get.
        if call.succeeded and call.tool.startswith("read") and not call.waited:
            yield from _misread(call, record.histories[call.agent.store])


def errors_have_a_cause(record):
    """No disk fails here, so only a long wait for a lock can leave an outcome unknown."""
    has_waits = record.weather.busy_locks or record.weather.stalls
    expected = {*_EXPECTED_ERRORS, "outcome_unknown"} if has_waits else set(_EXPECTED_ERRORS)
    for call in record.calls:
        if unexpected := call.errors - expected:
            yield f"{call.mark} got {sorted(unexpected)}"


def refused_work_is_kept(record):
    for call in record.calls:
        if call.adds_its_mark and call.error in ("conflict", "stale_content", "partial_read"):
            draft = record.drafts.get(call, "")
            if call.mark in draft or "has landed already" in draft:
                continue
            yield f"{call.mark} got {call.error}, and its draft gives {draft!r}"


def the_rest_stays(record):
    for version in record.versions:
        old, new = version.before and version.before.text, version.text
        if version.notes and old and version.action in _CHANGES_OF_TEXT:
            if old.startswith(BOM) != new.startswith(BOM):
                yield f"{version} changed the byte order mark"
            before, after = _endings(old), _endings(new)
            if any(not ending <= after.get(line, ending) for line, ending in before.items()):
                yield f"{version} changed a line's ending"
    for path in set(FIRST_PATHS).intersection(record.modes):
        versions = [each for each in record.versions if each.path == path]
        has_stayed = all(v.text is not None and (v.before or not v.notes) for v in versions)
        if has_stayed and record.modes[path] != MODE:
            yield f"{path} has the mode {record.modes[path]:o}"


def only_replies_teach(record):
    """An edit without a version lands on no line whose changes its agent has not been sent."""
    for call in record.calls:
        if any(each.draft_of is call for each in record.calls):
            continue
        own = {each.mark for each in call.agent.calls}
        for version in record.versions_by(call):
            change = next((c for c in call.changes if c.get("path") == version.path), {})
            if "edits" not in change or "expected_version" in change:
                continue
            if version.path in call.files_read and _has_always_been_there(version):
                line = next(each for each in version.text.splitlines() if call.mark in each)
                # A line has its newest mark first, and an agent knows it as it last left it.
                earlier = re.findall(MARK, line.partition(call.mark)[2])
                if unseen := set(takewhile(lambda m, own=own: m not in own, earlier)) - call.known:
                    yield f"{call.mark} took a line with {sorted(unseen)}, unknown to its agent"


def _misread(call, history):
    read = []
    for file in call.reply.get("files", [call.reply]):
        if file.get("complete"):
            version = history.get((file["path"], file["number"]))
            if not version or _plain(version.text or "") != _plain(file["content"]):
                yield f"{call.mark} read a text that is not {file['path']} {file['number']}"
            else:
                read.append(version)
    for one, other in combinations(read, 2):
        if _commits(one) & _commits_after(other, history) or (
            _commits(other) & _commits_after(one, history)
        ):
            yield f"{call.mark} read half a commit: {one} and {other}"


def _commits(version):
    """Return the agents' commits that a version has in it."""
    earlier = _commits(version.before) if version.before else set()
    return earlier | {version.commit} if version.notes else earlier


def _commits_after(version, history):
    later = (v for v in history.values() if v.path == version.path and v.number > version.number)
    return {each.commit for each in later}


def _has_always_been_there(version):
    return version.text is not None and (
        not version.before or _has_always_been_there(version.before)
    )


def _saved_over(record, paths, moment):
    """A save that races a change may stay in the file, as if it had come after that change."""
    saves = record.outsider.saves
    return any(s.path in paths and s.moment > moment and not s.appends for s in saves)


def _may_be_copied(record, mark):
    """Another program may have read a commit that was then taken back."""
    return mark in record.outsider.copied


def _marks(texts):
    return {mark for text in texts for mark in marks_in(text)}


def _plain(text):
    return text.removeprefix(BOM).replace("\r\n", "\n")


def _endings(text):
    """Return the endings that each line of a text has."""
    endings = {}
    for line, ending in re.findall("(.*?)(\r?\n)", text):
        endings.setdefault(line, set()).add(ending)
    return endings


_CHECKS = (
    one_winner,
    version_is_a_receipt,
    outside_edits_count,
    acknowledged_is_durable,
    lands_whole_and_once,
    history_agrees,
    refused_work_is_kept,
    the_rest_stays,
    only_replies_teach,
    errors_have_a_cause,
)
