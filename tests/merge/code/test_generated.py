"""Runs a few of the benchmark's generated edits and fuzz trials, on the project's own files."""

import random
import runpy

import pytest
from harness import REPOSITORY

from casgate.store.merge import merge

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
