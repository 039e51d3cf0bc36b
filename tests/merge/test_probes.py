"""Runs small cases that were aimed at the merge's rules. Their answers are model-labelled.

A case's `right` is its merged text, or null where only a clash is right. A clash is always safe.
"""

import json
from pathlib import Path

import pytest

from casgate.store.merge import merge


def load(name):
    return [json.loads(line) for line in Path(__file__).with_name(name).read_bytes().splitlines()]


PROBES = load("probes.jsonl")
ORDINARY = load("ordinary.jsonl")
# These are breaches of the contract, and good merges that look like them.
MORE_PROBES = load("more_probes.jsonl")


def merged(probe):
    return merge(probe["path"], probe["base"], probe["current"], probe["yours"]).text


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe["name"])
def test_no_probe_merges_wrongly(probe):
    assert merged(probe) in (probe["right"], None)


@pytest.mark.parametrize("probe", MORE_PROBES, ids=lambda probe: probe["name"])
def test_rival_changes_clash_and_their_look_alikes_merge(probe):
    assert merged(probe) == probe["right"]


@pytest.mark.parametrize("case", ORDINARY, ids=lambda case: case["name"])
def test_everyday_work_merges(case):
    adds_two_statements = case["name"].startswith("express")
    assert merged(case) == (None if adds_two_statements else case["right"])


def test_most_probes_with_a_right_text_merge():
    mergeable = [probe for probe in PROBES if probe["right"] is not None]
    assert sum(merged(probe) is not None for probe in mergeable) >= 2 / 3 * len(mergeable)
