"""A program that reads again straight after a conflict is made to wait a little."""

from casgate.server import pacing
from casgate.server.pacing import Pacer, naps


def test_a_lost_write_costs_its_writer_one_pause_on_that_file(monkeypatch):
    monkeypatch.setattr(pacing, "_AT_ONCE_SECONDS", 1000)
    pacer = Pacer()
    for lost in (True, True, False, True):
        pacer.note_change("ann", "a", 0.002, lost=lost)
        assert not (pacer.rest_before_read("bob", "a") or pacer.rest_before_read("ann", "b"))
        assert (pacer.rest_before_read("ann", "a") > 0.002) == lost
        assert not pacer.rest_before_read("ann", "a")


def test_a_pause_ends_once_the_file_is_at_rest(monkeypatch):
    monkeypatch.setattr(pacing, "_LONGEST_PAUSE", 1000)
    sizes = [1, 2, 3, 3, 4]
    assert list(naps(5, lambda: sizes.pop(0))) == [5, 5, 5]
    assert sizes == [4]


def test_a_pause_ends_although_the_file_keeps_changing(monkeypatch):
    monkeypatch.setattr(pacing, "_LONGEST_PAUSE", 0.001)
    assert all(seconds <= 0.001 for seconds in naps(1000, object))


def test_a_reader_that_took_its_time_does_not_wait(monkeypatch):
    monkeypatch.setattr(pacing, "_AT_ONCE_SECONDS", 0)
    pacer = Pacer()
    pacer.note_change("ann", "a", 0.004, lost=True)
    assert not pacer.rest_before_read("ann", "a")


def test_the_read_after_a_conflict_waits_and_then_answers(local, folder, monkeypatch):
    pauses = []
    monkeypatch.setattr(pacing, "_AT_ONCE_SECONDS", 1000)
    monkeypatch.setattr(pacing, "naps", lambda *given: pauses.append(given) or naps(*given))
    stale = local.write("a", "one\n")["version"]
    local.write("a", "two\n", stale)
    assert local.text_of("a") == "two\n" and not pauses
    assert local.write("a", "three\n", stale).error == "conflict"
    assert local.text_of("a") == "two\n" and len(pauses) == 1
    draft = local.write("a", "four\n", stale)["draft"]
    local.ok("resolve_conflict", draft=draft, resolutions=[{"clash": "*", "take": "yours"}])
    assert local.text_of("a") == "four\n" and len(pauses) == 1
    stale = local.read("a")["version"]
    (folder / "a").write_text("from outside\n")
    assert local.write("a", "five\n", stale).error == "conflict"
    assert local.text_of("a") == "from outside\n" and len(pauses) == 1
