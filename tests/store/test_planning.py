"""Planning is given its files, and a backend applies a plan without changing it."""

import traceback
from pathlib import Path

from faults import intercepted

from casgate.store.base.errors import GateError
from casgate.store.base.names import Agent
from casgate.store.commit import pipeline

PLANNING = {"plan.py", "batch.py", "staging.py", "stale.py", "revert.py", "revert_text.py"}


def test_planning_loads_no_file_even_where_it_follows_moves(gate, monkeypatch):
    backend, loaders = gate.workspace.backend, set()
    snapshot = backend.snapshot

    def watched(*arguments, **options):
        loaders.update(Path(frame.filename).name for frame in traceback.extract_stack())
        return snapshot(*arguments, **options)

    version = gate.write("old/a", "one\ntwo\n")["version"]
    monkeypatch.setattr(backend, "snapshot", watched)
    gate.ok("move_file", source="old", destination="new", agent="mover")
    gate.edit("new/a", "two", "2", agent="mover")
    assert gate.write("old/a", "1\ntwo\n", version)["moved_to"] == "new/a"
    gate.ok("revert_changes", by="mover")

    assert gate.text_of("old/a") == "one\ntwo\n"
    assert "snapshot.py" in loaders and not loaders & PLANNING


def test_many_moved_files_cost_one_more_round_of_planning(local, monkeypatch):
    versions = {f"old/{n}": local.write(f"old/{n}", "a\n")["version"] for n in range(10)}
    local.ok("move_file", source="old", destination="new")
    plan, rounds = pipeline.plan, []
    monkeypatch.setattr(pipeline, "plan", lambda *given: rounds.append(1) or plan(*given))
    changes = [
        {"action": "write", "path": path, "content": "b\n", "expected_version": version}
        for path, version in versions.items()
    ]
    assert local.call("commit_changes", changes=changes).error == "conflict"
    assert len(rounds) == 2


def test_a_backend_leaves_a_plan_as_it_was(gate, monkeypatch):
    backend, unchanged = gate.workspace.backend, []
    apply = backend.apply

    def watched(plan, checkpoint):
        before = repr(plan)
        commit = apply(plan, checkpoint)
        unchanged.append(repr(plan) == before)
        return commit

    monkeypatch.setattr(backend, "apply", watched)
    gate.write(".aws/config", "a\n")
    gate.ok("append_file", path=".aws/config", content="b")
    gate.ok("move_file", source=".aws", destination="open")
    assert unchanged == [True] * 3


def test_planning_gives_the_same_again_and_changes_neither_store_nor_memory(join, monkeypatch):
    alice, bob = join(agent="alice"), join(agent="bob")
    version = bob.put("a.md", "- one\n- two\n- three\n")["version"]
    alice.read("a.md")
    bob.edit("a.md", "- one", "- one (bob)")
    plan, memory, traces = pipeline.plan, alice.workspace.memory(Agent("alice", "")), []

    def outcome(*given):
        try:
            return repr(plan(*given).result)
        except GateError as refusal:
            return repr(refusal.as_json())

    def planned_thrice(*given):
        known, steps = memory.recent(10), []
        with intercepted(lambda name, _: steps.append(name)):
            traces.append((outcome(*given) == outcome(*given), memory.recent(10) == known, steps))
        return plan(*given)

    monkeypatch.setattr(pipeline, "plan", planned_thrice)
    assert alice.edit("a.md", "- one", "- one (alice)").error == "conflict"
    assert alice.edit("a.md", "- tow", "- 2").error == "no_match"
    assert alice.write("a.md", "- one\n- two\n- 3\n", version, merge=True)["merged"]
    assert traces == [(True, True, [])] * 3
