"""What is stored depends on no class's name, and on no field's place."""

import dataclasses
import importlib.util
import sys
from collections import namedtuple
from typing import get_type_hints

import pytest

from casgate.store.base import requests
from casgate.store.db.tables import codec

PINNED = ["5877467a4fc61c1e", "775f9105550d7c7c", "cb31936c2e2a2a15"]
ROW = '{"files":[{"action":"edit","number":2,"path":"/a","replacements":[1]}]}'


def samples(types):
    edits = (types.Edit("a", "b"), types.Edit("c", "d", near_line=3))
    changes = (types.Change("edit", "/a", edits=edits), types.Change("append", "/b", content="é\n"))
    taken = {"line 2": types.Resolution("yours"), "line 1": types.Resolution(text="")}
    return [
        types.Batch(changes, (types.Dependency("/c", "v1-aaaaaaaa"),)),
        types.Resolve("d-aaaaaaaa", taken, ("v2-bbbbbbbb",)),
        types.Revert(7),
    ]


@pytest.fixture
def later(monkeypatch):
    """The request types of a later release, each with one more field, and its codec."""
    types = type(sys)("later")
    vars(types).update(vars(requests))
    swapped = {}

    def hint(old):
        parts = tuple(map(hint, getattr(old, "__args__", ())))
        is_container = hasattr(old, "__origin__") and set(parts) & set(swapped.values())
        return old.__origin__[parts] if is_container else swapped.get(old, old)

    for name in "Edit Resolution Change Dependency Batch Resolve Revert Written Committed".split():  # noqa: SIM905
        old = getattr(requests, name)
        if dataclasses.is_dataclass(old):
            added = [("added", int, dataclasses.field(default=0))]
            new = dataclasses.make_dataclass(
                name, added, bases=(old,), frozen=old.__dataclass_params__.frozen
            )
        else:
            new = namedtuple(
                name, [*old._fields, "added"], defaults=[*old._field_defaults.values(), 0]
            )
        new.__annotations__ = {k: hint(v) for k, v in get_type_hints(old).items()} | {"added": int}
        swapped[old] = new
        setattr(types, name, new)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, requests.__name__, types)
        types.codec = importlib.util.module_from_spec(codec.__spec__)
        codec.__spec__.loader.exec_module(types.codec)
    return types


def test_the_stored_forms_are_pinned():
    written = requests.Written("/a", "edit", number=2, replacements=[1])
    assert codec.dumps(requests.Committed([written])) == ROW
    assert [codec.fingerprint(each, "why").hex()[:16] for each in samples(requests)] == PINNED


def test_a_new_field_changes_no_fingerprint_until_it_is_set(later):
    for old, new in zip(samples(requests), samples(later), strict=True):
        assert later.codec.fingerprint(new, None) == codec.fingerprint(old, None)
        assert later.codec.fingerprint(new._replace(added=1), None) != codec.fingerprint(old, None)
    # This is what 0.1 stored for the revert.
    stored = bytes.fromhex("e5cd2339dacaaa8d6a0f3500b912ca7235b22497be84c2f4711addc85fb0dd15")
    assert later.codec.has_format_1_fingerprint(later.Revert(10), None, stored)
    assert not later.codec.has_format_1_fingerprint(later.Revert(10, added=1), None, stored)


def test_old_rows_load_after_a_field_is_added(later):
    assert later.codec.unpack_batch(codec.pack_batch(samples(requests)[0])) == samples(later)[0]
    expected = later.Committed([later.Written("/a", "edit", number=2, replacements=[1])])
    assert later.codec.loads(later.Committed, ROW) == expected


def test_a_new_field_is_stored(later):
    batch = later.Batch((later.Change("write", "/a", content="text", added=1),), added=2)
    assert later.codec.unpack_batch(later.codec.pack_batch(batch)) == batch


def test_text_cannot_move_between_changes_under_one_fingerprint():
    def split(*texts):
        changes = (requests.Change("append", "/a", content=text) for text in texts)
        return codec.fingerprint(requests.Batch(tuple(changes)), None)

    assert split("ab", "c") != split("a", "bc")
