"""The one query for lost changes, and what is remembered of its answers."""

from contextlib import closing

import pytest

from casgate.store.history import overwritten
from casgate.store.losses import was_lost
from casgate.store.workspace import Workspace

BEFORE, AFTER = "one\n\ntwo\n", "ONE\n\ntwo\n"


@pytest.mark.parametrize(
    ("before", "after", "later", "lost"),
    [
        (BEFORE, AFTER, "one\n\nTWO\n", "yes"),
        (BEFORE, AFTER, "ONE\n\nTWO\n", "no"),
        (BEFORE.encode(), AFTER.encode(), b"\xef\xbb\xbfone\r\n\r\nTWO\r\n", "yes"),
        (BEFORE.encode(), AFTER.encode(), b"\xef\xbb\xbfONE\r\n\r\nTWO\r\n", "no"),
        (b"\x80a", b"\x80b", b"\x80a", "yes"),
        (b"\x80a", b"\x80b", b"\x80c", "no"),
        (None, AFTER, BEFORE, "cannot know"),
        (BEFORE, None, BEFORE, "cannot know"),
        (BEFORE, AFTER, None, "cannot know"),
    ],
)
def test_the_answer_is_yes_no_or_cannot_know(before, after, later, lost):
    verdict = was_lost("notes.txt", before, after, later)
    assert (verdict.lost, bool(verdict.parts)) == (lost, lost == "yes")


@pytest.mark.parametrize("lacking", ["text", "budget"])
def test_cannot_know_is_not_remembered(local, folder, monkeypatch, lacking):
    local.put("notes.txt", BEFORE)
    local.edit("notes.txt", "one", "ONE", agent="ann")
    (folder / "notes.txt").write_text(BEFORE + "a long note\n" * 100_000)
    with monkeypatch.context() as patch:
        if lacking == "text":
            patch.setattr(local.workspace.backend, "peek", lambda paths: [(*paths, "unreadable")])
        else:
            patch.setattr("casgate.store.history.overwritten._BYTES_PER_CALL", 0)
        assert "undid" not in local.versions(".")[0]
        assert "cannot know" in local.call("revert_changes", recover=True).text
    assert local.versions(".")[0]["undid"]


def test_saves_are_compared_once_and_only_with_the_changes_near_them(local, folder, monkeypatch):
    compared = []
    monkeypatch.setattr(overwritten, "was_lost", lambda *t: compared.append(t) or was_lost(*t))
    local.put("f.txt", "".join(f"line {n}.\n" for n in range(200)))
    for n in range(12):
        local.edit("f.txt", f"line {n}.", f"ann's {n}.", agent="ann")
        saved = (folder / "f.txt").read_text().replace(f"line {100 + 5 * n}.", "mine")
        (folder / "f.txt").write_text(saved)
    compared.clear()
    assert (missing_in(folder), compared) == ([], [])
    monkeypatch.setattr(overwritten.LossFinder, "_before", None)
    assert missing_in(folder) == []


def test_a_new_author_has_later_saves_compared_again(local, folder):
    local.put("f.txt", BEFORE, agent="ann")
    local.put("f.txt", AFTER, agent="ann")
    commit = local.versions("f.txt")[0]["commit"]
    for n in range(12):
        local.put("f.txt", f"{BEFORE}{n}\n", agent="ann")
    assert missing_in(folder) == []
    with for_command(folder) as workspace:
        workspace.assign(workspace.resolve("f.txt"), "bob", commit, dry_run=False)
    assert missing_in(folder) == ["f.txt"]


def for_command(folder):
    return closing(Workspace.open_for_command([str(folder)]))


def missing_in(folder):
    with for_command(folder) as workspace:
        return [each["path"] for each in workspace.history.overwritten(workspace.roots)]
