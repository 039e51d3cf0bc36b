"""Changes that arrive together share their syncs, and each still ends as it would have alone."""

import asyncio
import os
import stat

import pytest
from faults import KEY, intercepted

from casgate.store.base import on_loop
from casgate.store.commit.run import Commit
from casgate.store.local import platform
from casgate.store.local.backend import LocalBackend
from casgate.tools import toolbox as toolbox_module
from casgate.tools.tool import Caller
from casgate.tools.toolbox import Toolbox

NAMES = [f"{number}.txt" for number in range(6)]


@pytest.fixture(params=["on the loop", "on a thread"])
def at_once(request, local, monkeypatch):
    """Starts calls in one turn of the event loop, and gives their tasks."""
    monkeypatch.setattr(toolbox_module, "_SLOW_DISK_SECONDS", 1000)
    toolbox = Toolbox(own_loop=request.param == "on the loop", grouping=True)

    def start(*calls):
        return [
            asyncio.create_task(toolbox.call(*call, Caller(local.workspace, f"agent{index}")))
            for index, call in enumerate(calls)
        ]

    return start


@pytest.fixture
def versions(local):
    return {name: local.put(name, "old\n")["version"] for name in NAMES}


@pytest.fixture
def groups(monkeypatch):
    """Collects the size of each group that was applied as one."""
    sizes, apply_together = [], LocalBackend.apply_together

    def counted(backend, plans):
        outcomes = apply_together(backend, plans)
        sizes.extend([len(plans)] if outcomes else [])
        return outcomes

    monkeypatch.setattr(LocalBackend, "apply_together", counted)
    return sizes


def write(path, version, content="new\n", **more):
    arguments = {"path": str(path), "content": content, "expected_version": version}
    return "write_file_if_version", arguments | more


def append(path, content, **more):
    return "append_file", {"path": str(path), "content": content} | more


async def errors(tasks):
    return [reply.data.get("error") for reply in await asyncio.gather(*tasks)]


@pytest.mark.posix
async def test_a_group_syncs_its_folder_once_and_the_store_twice(at_once, versions, local, folder):
    events = []

    def note(name, arguments):
        if name == "fsync":
            events.append("folder" if stat.S_ISDIR(os.fstat(arguments[0]).st_mode) else "file")
        elif name == "exchange":
            events.append("swap")
        elif name == "run" and arguments[1] == "COMMIT":
            events.append("store" if arguments[0].syncs else "store, not synced")

    with intercepted(note):
        replies = await asyncio.gather(*at_once(*(write(*each) for each in versions.items())))
    assert events == ["file"] * 6 + ["store"] + ["swap"] * 6 + ["folder", "store"]
    assert len({reply.data["commit"] for reply in replies}) == 6
    for index, (name, reply) in enumerate(zip(NAMES, replies, strict=True)):
        assert (folder / name).read_text() == "new\n"
        assert local.read(name)["version"] == reply.data["version"]
        assert local.versions(name)[0]["agent"] == f"agent{index}"


async def test_one_version_has_one_winner_under_any_name(at_once, versions, folder, groups):
    first, second = NAMES[:2]
    names = (first, folder / first, f"./{first}", first)
    calls = [write(name, versions[first], f"{index}\n") for index, name in enumerate(names)]
    tasks = at_once(*calls, write(second, versions[second]))
    assert await errors(tasks) == [None, "conflict", "conflict", "conflict", None]
    assert (folder / first).read_text() == "0\n" and groups == [2]


async def test_appends_to_one_file_all_land_once(at_once, versions, folder):
    names = [NAMES[0], folder / NAMES[0], NAMES[1]] * 15
    tasks = at_once(*(append(name, f"{index}\n") for index, name in enumerate(names)))
    assert await errors(tasks) == [None] * 45
    lines = "".join((folder / name).read_text() for name in NAMES[:2]).split()
    assert sorted(int(line) for line in lines if line != "old") == list(range(45))


async def test_one_key_lands_once(at_once, versions, folder, groups):
    calls = [append(name, "x\n", idempotency_key=KEY) for name in NAMES[:2]]
    tasks = at_once(*calls, append(NAMES[2], "x\n"), calls[0])
    assert await errors(tasks) == [None, "invalid_arguments", None, None]
    assert [(folder / name).read_text().count("x") for name in NAMES[:3]] == [1, 0, 1]
    assert tasks[3].result().data["replayed"] and groups == [2]


async def test_refusals_keep_their_drafts_and_hold_nobody_up(at_once, versions, local, groups):
    stale, claimed, *others = NAMES
    local.ok("append_file", path=stale, content="more\n")
    local.ok("claim_files", paths=[claimed], seconds=60)
    calls = [write(*each) for each in versions.items()]
    tasks = at_once(*calls, write("../outside", "new"), write("n", "new", agent="outside"))
    refused = ["not_allowed", "invalid_arguments"]
    assert await errors(tasks) == ["conflict", "claimed", *[None] * len(others), *refused]
    assert all(task.result().data["draft"] for task in tasks[:2]) and groups == [len(others)]


@pytest.mark.posix
async def test_a_save_from_outside_costs_only_its_own_file(at_once, versions, folder, monkeypatch):
    exchange, saved = platform.exchange, []

    def save_first(staged, target):
        if target.name == NAMES[2] and not saved:
            saved.append((folder / NAMES[2]).write_text("saved\n"))
        exchange(staged, target)

    monkeypatch.setattr(platform, "exchange", save_first)
    tasks = at_once(*(write(*each) for each in versions.items()))
    assert await errors(tasks) == [None, None, "conflict", None, None, None]
    texts = [(folder / name).read_text() for name in NAMES]
    assert texts == ["new\n", "new\n", "saved\n", "new\n", "new\n", "new\n"]


async def test_new_files_in_a_new_folder_land_one_by_one(at_once, folder, groups):
    assert await errors(at_once(*(write(f"in/{name}", "new") for name in NAMES))) == [None] * 6
    assert sorted(os.listdir(folder / "in")) == NAMES and groups == []


async def test_a_call_that_is_cancelled_while_it_waits_lands_nothing(at_once, versions, folder):
    first, *others = at_once(*(write(*each) for each in versions.items()))
    await asyncio.sleep(0)
    first.cancel()
    assert await errors(others) == [None] * 5
    assert (folder / NAMES[0]).read_text() == "old\n"


async def test_a_large_change_leaves_its_group(at_once, versions, folder, groups, monkeypatch):
    (folder / NAMES[0]).write_text("line\n" * 200)
    monkeypatch.setattr(on_loop, "_MAX_COPY_BYTES", 500)
    assert await errors(at_once(*(append(name, "x\n") for name in NAMES))) == [None] * 6
    assert (folder / NAMES[0]).read_text().count("x") == 1 and groups == [5]


async def test_a_fault_after_landing_repeats_no_commit(at_once, versions, folder, monkeypatch):
    landed = Commit._landed

    def fail_once(*_):
        monkeypatch.setattr(Commit, "_landed", landed)
        raise RuntimeError

    monkeypatch.setattr(Commit, "_landed", fail_once)
    tasks = at_once(*(append(name, "x\n") for name in NAMES))
    assert await errors(tasks) == ["outcome_unknown", *[None] * 5]
    assert {(folder / name).read_text() for name in NAMES} == {"old\nx\n"}
