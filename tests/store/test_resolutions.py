"""Settling clashes with `both`, and with the name `*`."""

import pytest
from changes import held

from casgate.store.workspace import Lessons

ROWS = "".join(f"name {n}\nvalue 0\n" for n in range(4))


def clashing(gate, path, base, current, yours):
    version = gate.put(path, base)["version"]
    gate.put(path, current, agent="other")
    refused = gate.write(path, yours, version)
    assert refused["clashes"], refused.text
    return refused


def resolve(gate, refused, takes, **arguments):
    resolutions = [{"clash": name, "take": take} for name, take in takes.items()]
    return gate.call(
        "resolve_conflict", draft=refused["draft"], resolutions=resolutions, **arguments
    )


def filled(value):
    return ROWS.replace("value 0", f"value {value}")


@pytest.mark.parametrize(
    ("path", "base", "current", "yours", "both"),
    [
        ("a.sh", "a\n", "a\nb\nx\n", "a\nc\nx\n", "a\nb\nx\nc\nx\n"),
        ("a.sh", "a\r\nb", "a\r\nc", "a\r\nd", "a\r\nc\r\nd"),
        ("a.md", "## A\n", "## A\n\n- T2: x\n", "## A\n\n- T2: y\n", "## A\n\n- T2: x\n- T2: y\n"),
        ("a.json", "[1, 2]", "[1, 3]", "[1, 4]", "[1, 3, 4]"),
    ],
)
def test_both_keeps_the_current_text_and_then_yours(local, path, base, current, yours, both):
    refused = clashing(local, path, base, current, yours)
    assert resolve(local, refused, {refused["clashes"][0]["clash"]: "both"}).error is None
    assert held(local, path) == both


def test_both_joins_two_creations_of_a_file(local):
    local.put("a.txt", "theirs", agent="other")
    assert resolve(local, local.write("a.txt", "mine\n"), {"*": "both"}).error is None
    assert held(local, "a.txt") == "theirs\nmine\n"


def test_both_is_refused_where_it_makes_no_sense(local):
    member = clashing(local, "a.json", '{"a": 1}', '{"a": 2}', '{"a": 3}')
    created = local.write("a.json", "[]")
    old = local.put("b", "1\n")["version"]
    local.put("b", "2\n", agent="other")
    deleted = local.call("delete_file", path="b", expected_version=old)
    for refused, cause in ((member, "twice"), (created, "valid JSON"), (deleted, "takes only")):
        result = resolve(local, refused, {"*": "both"})
        assert result.error == "invalid_arguments" and cause in result.text
    assert (held(local, "a.json"), held(local, "b")) == ('{"a": 2}', "2\n")


def test_a_star_settles_the_clashes_that_are_not_named(gate):
    refused = clashing(gate, "a", ROWS, filled(1), filled(2))
    takes = {"*": "yours", refused["clashes"][0]["clash"]: "current"}
    assert resolve(gate, refused, takes, agent="renamed").error is None
    assert held(gate, "a") == filled(2).replace("value 2", "value 1", 1)


def test_a_star_overrules_no_change_that_its_sender_has_not_seen(gate):
    refused = clashing(gate, "a", ROWS, filled(1), filled(2))
    gate.edit("a", "name 3\nvalue 1", "name 3\nvalue unseen", agent="other")
    gate.ok("resolve_conflict", draft=refused["draft"], dry_run=True, agent="onlooker")
    again = resolve(gate, refused, {"*": "yours"})
    assert [clash["current"] for clash in again["clashes"]] == ["value unseen\n"]
    assert resolve(gate, refused, {"*": "yours"}).error is None
    assert held(gate, "a") == filled(2)


def test_a_star_covers_what_did_not_fit_once_a_dry_run_has_shown_it(local):
    texts = ["".join(f"name {n}\nvalue {v}\n" for n in range(200)) for v in range(3)]
    refused = clashing(local, "a", *texts)
    assert resolve(local, refused, {"*": "yours"})["more_clashes"]
    local.ok("resolve_conflict", draft=refused["draft"], dry_run=True, max_chars=100_000)
    assert resolve(local, refused, {"*": "yours"}).error is None
    assert held(local, "a") == texts[2]


def test_a_star_overrules_a_cut_clash_only_after_a_whole_read(local):
    refused = clashing(local, "a", "old\n", "theirs " * 2000 + "\n", "mine\n")
    assert resolve(local, refused, {"*": "yours"}).error == "conflict"
    seen = [local.read("a")["version"]]
    assert resolve(local, refused, {"*": "yours"}, seen=seen).error is None


def test_a_star_settles_a_revert_once_its_clashes_were_shown(gate):
    gate.put("a", ROWS)
    commit = gate.put("a", filled(1), agent="first")["commit"]
    gate.put("a", filled(2), agent="second")
    arguments = {"commit": commit, "resolutions": [{"clash": "*", "take": "yours"}]}
    assert len(gate.call("revert_changes", **arguments)["clashes"]) == 4
    gate.ok("revert_changes", **arguments)
    assert held(gate, "a") == ROWS


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_star_covers_no_clash_whose_reply_was_lost(local, monkeypatch, dry_run):
    refused = clashing(local, "a", ROWS, filled(1), filled(2))
    local.edit("a", "name 3\nvalue 1", "name 3\nvalue unseen", agent="other")
    with monkeypatch.context() as patch:
        patch.setattr(Lessons, "learn", lambda _: None)
        assert "value unseen" in resolve(local, refused, {"*": "yours"}, dry_run=dry_run).text
    assert resolve(local, refused, {"*": "yours"}).error == "conflict"
    assert "value unseen" in held(local, "a")
