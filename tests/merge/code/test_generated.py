"""Runs a few of the benchmark's generated edits and fuzz trials, on the project's own files."""

import random
import runpy
from dataclasses import replace

import pytest
from harness import REPOSITORY

from casgate.store.merge import merge
from casgate.store.merge.code.bodies import bodies, file_body
from casgate.store.merge.code.languages import BY_EXTENSION
from casgate.store.merge.code.members import members
from casgate.store.merge.code.source import Source
from casgate.store.merge.outcome import Budget

EDITS = runpy.run_path(str(REPOSITORY / "benchmarks" / "source_edits.py"))
FILES = {"py": "store/merge/outcome.py", "cs": "benchmarks/Shop.cs"}


@pytest.fixture(params=FILES)
def extension(request):
    return request.param


@pytest.fixture
def file(extension):
    return EDITS["File"](extension, (REPOSITORY / FILES[extension]).read_bytes())


def test_edits_of_look_alike_functions_never_merge_wrongly(extension, file):
    rng, merged = random.Random(1), 0
    for _ in range(150):
        *texts, is_right = EDITS["trial"](rng, file)
        if (text := merge(f"a.{extension}", *texts).text) is not None:
            assert is_right
            assert is_right(text)
            merged += 1
    assert merged > 110


def test_no_merge_of_damaged_source_drops_or_doubles_a_change(extension, file):
    rng = random.Random(2)
    for _ in range(60):
        assert EDITS["fault_in_fuzzing"](rng, f"a.{extension}", file.data.decode()) is None


def all_units(source):
    found, pending = [], [file_body(source)]
    while pending:
        for member in members(source, pending.pop(), Budget()):
            nodes = [(node.type, node.byte_range) for node in member.nodes]
            found.append(replace(member, nodes=nodes, code_start=member.kind and member.code_start))
            pending += bodies(source, member.nodes, Budget())
    return found


def test_units_taken_from_an_earlier_version_are_those_of_a_fresh_parse(extension, file):
    language, rng = BY_EXTENSION[extension], random.Random(3)
    base = Source(language, file.data.decode(), Budget())
    all_units(base)
    for _ in range(60):
        text = EDITS["damaged"](rng, base.whole, [])
        if not (fresh := Source(language, text, Budget())).root.has_error:
            assert all_units(Source(language, text, Budget(), like=base)) == all_units(fresh)


def test_python_is_not_parsed_anew_below_an_edited_function():
    text = "".join(f"def f{n}():\n    if a:\n        b({n})\n\n\n" for n in range(300))
    whole, edit = Budget(), Budget()
    base = Source(BY_EXTENSION["py"], text, whole)
    Source(base.language, text.replace("b(9)", "b(9)\n        c()"), edit, like=base)
    assert Budget().steps - edit.steps < (Budget().steps - whole.steps) / 2
