import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

PLANS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "merge_plans.py"))


@pytest.fixture
def plans():
    """The generator of look-alike plans that the benchmark uses."""
    return SimpleNamespace(**PLANS)


@pytest.fixture(params=PLANS["FORMATS"])
def name(request):
    return request.param


@pytest.fixture
def spell(name):
    return PLANS["FORMATS"][name]
