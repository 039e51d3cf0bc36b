"""Each plan in a group has an outcome of its own, and none waits for another's lock."""

import threading
from contextlib import contextmanager

import pytest

from casgate.store.base.errors import GateError, Raced

NAMES = ["a/file", "b/file", "c/file"]


@pytest.fixture
def plans(gate, monkeypatch):
    """One plan for each of the names, none of them applied."""
    versions, kept = [gate.put(name, "old\n")["version"] for name in NAMES], []

    def keep(plans, _checkpoint):
        kept.extend(plans)
        return [GateError("busy", "Not now.")]

    with monkeypatch.context() as patch:
        patch.setattr(gate.workspace.backend, "apply", keep)
        for name, version in zip(NAMES, versions, strict=True):
            gate.write(name, "new\n", version)
    return kept


@contextmanager
def held(other, names):
    """Hold the locks of these files on another thread. Gives a way to let go early."""
    taken, release = threading.Event(), threading.Event()

    def hold():
        with other.workspace.backend.exclusive(list(map(other.workspace.resolve, names))):
            taken.set()
            release.wait(60)

    holder = threading.Thread(target=hold)
    holder.start()
    taken.wait(60)
    try:
        yield release.set
    finally:
        release.set()
        holder.join()


def apply(gate, plans):
    return [type(each) for each in gate.workspace.backend.apply(plans, lambda: None)]


def test_a_plan_whose_lock_is_held_is_raced_and_the_others_land(gate, join, plans):
    with held(join(), NAMES[:1]):
        assert apply(gate, plans) == [Raced, int, int]
    assert list(map(gate.text_of, NAMES)) == ["old\n", "new\n", "new\n"]


def test_a_group_that_gets_no_lock_waits(gate, join, plans):
    with held(join(), NAMES) as release:
        threading.Timer(0.05, release).start()
        assert int in apply(gate, plans)


def test_a_plan_that_was_overtaken_costs_the_others_nothing(gate, join, plans):
    join().put(NAMES[1], "other\n")
    assert apply(gate, plans) == [int, Raced, int]
    assert list(map(gate.text_of, NAMES)) == ["new\n", "other\n", "new\n"]


def test_a_plan_that_is_refused_after_staging_leaves_no_file(gate, join, plans, store):
    join().ok("claim_files", paths=NAMES[1:2], seconds=60, agent="other")
    assert apply(gate, plans) == [int, Raced, int]
    assert not list(store.parent.rglob(".casgate-*"))


def test_what_the_checkpoint_raises_cancels_all(gate, plans, store):
    def cancel():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gate.workspace.backend.apply(plans, cancel)
    assert set(map(gate.text_of, NAMES)) == {"old\n"}
    assert not list(store.parent.rglob(".casgate-*"))
