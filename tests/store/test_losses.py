"""The one query for lost changes, and what is remembered of its answers."""

import pytest

from casgate.store.losses import was_lost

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
