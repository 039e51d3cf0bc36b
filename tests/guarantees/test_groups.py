"""Changes that arrive together share their syncs, and each still ends as it would have alone."""

import asyncio
import os
import stat
import time

import pytest
from faults import KEY, fail, intercepted
from harness import delivered

from casgate.server.http.groups import GroupingScheduler
from casgate.store.db.tables import commits
from casgate.store.knowledge.memory import Memory
from casgate.store.system import platform
from casgate.tools import toolbox as toolbox_module
from casgate.tools import writing
from casgate.tools.tool import Caller, ToolCall
from casgate.tools.toolbox import Toolbox

NAMES = [f"{number}.txt" for number in range(6)]


def grouping():
    """Returns a way to make calls as a server over HTTP does."""
    scheduler = GroupingScheduler(Toolbox(), 1)
    return lambda *call: delivered(scheduler, ToolCall(*call))


def starter(tools):
    """Returns a way to start calls in one turn of the event loop, which gives their tasks."""
    ask = grouping()

    def start(*calls):
        return [
            asyncio.create_task(ask(*call, Caller(tools.workspace, f"agent{index}")))
            for index, call in enumerate(calls)
        ]

    return start


def old_files(tools):
    return {name: tools.put(name, "old\n")["version"] for name in NAMES}


@pytest.fixture
def at_once(gate):
    return starter(gate)


@pytest.fixture
def versions(gate):
    return old_files(gate)


@pytest.fixture
def groups(gate, monkeypatch):
    """Collects the size of each group that was applied as one."""
    sizes, apply = [], gate.workspace.backend.apply

    def counted(plans, checkpoint):
        sizes.extend([len(plans)] if len(plans) > 1 else [])
        return apply(plans, checkpoint)

    monkeypatch.setattr(gate.workspace.backend, "apply", counted)
    return sizes


def write(path, version, content="new\n", **more):
    arguments = {"path": str(path), "content": content, "expected_version": version}
    return "write_file_if_version", arguments | more


def append(path, content, **more):
    return "append_file", {"path": str(path), "content": content} | more


async def errors(tasks):
    return [reply.data.get("error") for reply in await asyncio.gather(*tasks)]


@pytest.mark.posix
async def test_a_group_syncs_its_folder_once_and_the_store_twice(local):
    events, calls = [], [write(*each) for each in old_files(local).items()]

    def note(name, arguments):
        if name == "fsync":
            events.append("folder" if stat.S_ISDIR(os.fstat(arguments[0]).st_mode) else "file")
        elif name == "exchange":
            events.append("swap")
        elif name == "run" and arguments[1] == "COMMIT":
            events.append("store" if arguments[0].syncs else "store, not synced")

    with intercepted(note):
        assert await errors(starter(local)(*calls)) == [None] * 6
    assert events == ["file"] * 6 + ["store"] + ["swap"] * 6 + ["folder", "store"]


async def test_each_change_is_a_commit_of_its_own(at_once, versions, gate, groups):
    replies = await asyncio.gather(*at_once(*(write(*each) for each in versions.items())))
    assert len({reply.data["commit"] for reply in replies}) == 6 and groups == [6]
    for index, (name, reply) in enumerate(zip(NAMES, replies, strict=True)):
        read, newest = gate.read(name), gate.versions(name)[0]
        assert (read["content"], read["version"]) == ("new\n", reply.data["version"])
        assert (newest["agent"], newest["commit"]) == (f"agent{index}", reply.data["commit"])
    assert gate.workspace.backend.check() == []


async def test_one_version_has_one_winner_under_any_name(at_once, versions, gate, groups):
    first, second = NAMES[:2]
    names = (first, f"./{first}", first)
    calls = [write(name, versions[first], f"{index}\n") for index, name in enumerate(names)]
    tasks = at_once(*calls, write(second, versions[second]))
    assert await errors(tasks) == [None, "conflict", "conflict", None]
    assert gate.text_of(first) == "0\n" and groups == [2]


async def test_appends_to_one_file_all_land_once(at_once, versions, gate):
    names = [NAMES[0], f"./{NAMES[0]}", NAMES[1]] * 15
    tasks = at_once(*(append(name, f"{index}\n") for index, name in enumerate(names)))
    assert await errors(tasks) == [None] * 45
    lines = "".join(map(gate.text_of, NAMES[:2])).split()
    assert sorted(int(line) for line in lines if line != "old") == list(range(45))


async def test_one_key_lands_once(at_once, versions, gate, groups):
    calls = [append(name, "x\n", idempotency_key=KEY) for name in NAMES[:2]]
    tasks = at_once(*calls, append(NAMES[2], "x\n"), calls[0])
    assert await errors(tasks) == [None, "invalid_arguments", None, None]
    assert [gate.text_of(name).count("x") for name in NAMES[:3]] == [1, 0, 1]
    assert tasks[3].result().data["replayed"] and groups == [2]


async def test_refusals_keep_their_drafts_and_hold_nobody_up(at_once, versions, gate, groups):
    stale, claimed, *others = NAMES
    gate.ok("append_file", path=stale, content="more\n")
    gate.ok("claim_files", paths=[claimed], seconds=60)
    calls = [write(*each) for each in versions.items()]
    tasks = at_once(*calls, write("../outside", "new"), write("n", "new", agent="outside"))
    refused = ["not_allowed", "invalid_arguments"]
    assert await errors(tasks) == ["conflict", "claimed", *[None] * len(others), *refused]
    assert all(task.result().data["draft"] for task in tasks[:2]) and groups == [len(others)]


@pytest.mark.parametrize("overtaker", ["append_file", "claim_files"])
async def test_what_overtakes_a_group_refuses_only_its_own_file(
    at_once, versions, gate, join, overtaker, monkeypatch
):
    backend, other = gate.workspace.backend, join(agent="other")
    apply = backend.apply
    arguments, error = {
        "append_file": ({"path": NAMES[2], "content": "more\n"}, "conflict"),
        "claim_files": ({"paths": [NAMES[2]], "seconds": 60}, "claimed"),
    }[overtaker]

    def overtaken(plans, checkpoint):
        monkeypatch.setattr(backend, "apply", apply)
        other.ok(overtaker, **arguments)
        return apply(plans, checkpoint)

    monkeypatch.setattr(backend, "apply", overtaken)
    tasks = at_once(*(write(*each) for each in versions.items()))
    assert await errors(tasks) == [None, None, error, None, None, None]


@pytest.mark.posix
async def test_a_save_from_outside_costs_only_its_own_file(local, folder, monkeypatch):
    versions, exchange, saved = old_files(local), platform.exchange, []

    def save_first(staged, target):
        if target.name == NAMES[2] and not saved:
            saved.append((folder / NAMES[2]).write_text("saved\n"))
        exchange(staged, target)

    monkeypatch.setattr(platform, "exchange", save_first)
    tasks = starter(local)(*(write(*each) for each in versions.items()))
    assert await errors(tasks) == [None, None, "conflict", None, None, None]
    texts = [(folder / name).read_text() for name in NAMES]
    assert texts == ["new\n", "new\n", "saved\n", "new\n", "new\n", "new\n"]


@pytest.mark.parametrize("names", [("in/a", "in/b", "in"), ("in", "in/a", "other")])
async def test_a_new_name_is_either_a_file_or_a_folder(at_once, gate, names):
    outcomes = await errors(at_once(*(write(name, "new") for name in names)))
    landed = [name for name, error in zip(names, outcomes, strict=True) if not error]
    assert set(landed) in ({"in", "other"} & set(names), set(names) - {"in"})
    assert set(map(gate.text_of, landed)) == {"new\n"} and gate.workspace.backend.check() == []


async def test_a_call_that_is_cancelled_while_it_waits_lands_nothing(at_once, versions, gate):
    first, *others = at_once(*(write(*each) for each in versions.items()))
    await asyncio.sleep(0)
    first.cancel()
    assert await errors(others) == [None] * 5
    assert gate.text_of(NAMES[0]) == "old\n"


async def test_a_large_change_leaves_its_group(at_once, versions, gate, groups, monkeypatch):
    monkeypatch.setattr(toolbox_module, "_LARGEST_IN_GROUP", 500)
    calls = [append(name, "x\n" * (300 if name == NAMES[0] else 1)) for name in NAMES]
    assert await errors(at_once(*calls)) == [None] * 6
    assert gate.text_of(NAMES[0]).count("x") == 300 and groups == [5]


async def test_a_change_to_a_large_file_leaves_its_group(at_once, versions, gate, groups):
    large = "x\n" * 200_000
    gate.put(NAMES[0], f"old\n{large}"), gate.put(NAMES[1], large)
    edit = {"path": NAMES[0], "edits": [{"old_text": "old", "new_text": "new"}]}
    tasks = at_once(("edit_file", edit), *(append(name, "y\n") for name in NAMES[1:]))
    assert await errors(tasks) == [None] * 6 and groups == [5]


async def test_a_file_whose_lock_is_held_holds_nobody_else_up(local):
    calls = [append(name, "x\n") for name in ("in/held", *old_files(local))]
    local.put("in/held", "old\n")
    with local.workspace.backend.exclusive([local.workspace.resolve("in/held")]):
        start = starter(local)
        held, *others = start(*calls)
        assert await errors(others) == [None] * 6
        assert await errors(start(*calls[1:])) == [None] * 6 and not held.done()
    assert await errors([held]) == [None]


@pytest.mark.parametrize("unknown", [1, 6])
async def test_a_fault_after_landing_repeats_nothing(at_once, versions, gate, unknown, monkeypatch):
    owner, name = (Memory, "note_changes") if unknown == 1 else (gate.workspace.backend, "apply")
    original = getattr(owner, name)

    def fail_once(*arguments):
        monkeypatch.setattr(owner, name, original)
        original(*arguments)
        raise RuntimeError

    monkeypatch.setattr(owner, name, fail_once)
    tasks = at_once(*(append(name, "x\n") for name in NAMES))
    assert await errors(tasks) == ["outcome_unknown"] * unknown + [None] * (6 - unknown)
    assert set(map(gate.text_of, NAMES)) == {"old\nx\n"}


async def test_a_fault_in_the_pipeline_leaves_no_call_unanswered(local, monkeypatch):
    commit_all = local.workspace.commit_all

    def fail_after_one(jobs):
        yield next(commit_all(jobs))
        raise RuntimeError

    monkeypatch.setattr(local.workspace, "commit_all", fail_after_one)
    tasks = starter(local)(*(append(name, "x\n") for name in NAMES))
    assert await errors(tasks) == [None, *["outcome_unknown"] * 5]


async def test_a_change_that_makes_a_folder_lands_alone(at_once, monkeypatch):
    """Two groups that made the same folders in different orders would wait for each other."""
    sizes, admit = [], commits.admit

    def counted(sql, plans, **options):
        sizes.append(len(plans))
        return admit(sql, plans, **options)

    monkeypatch.setattr(commits, "admit", counted)
    assert await errors(at_once(write("x/a", "new"), write("y/a", "new"))) == [None] * 2
    assert await errors(at_once(write("x/b", "new"), write("y/b", "new"))) == [None] * 2
    assert sizes[-3:] == [1, 1, 2]


@pytest.mark.posix
async def test_two_names_of_one_file_have_one_winner(local, folder):
    local.put("a", "old\n")
    os.link(folder / "a", folder / "b")
    calls = [append(name, "x\n", expected_version=local.read(name)["version"]) for name in "ab"]
    assert await errors(starter(local)(*calls)) == [None, "conflict"]


async def test_a_file_that_cannot_be_synced_leaves_the_others_certain(local, monkeypatch):
    sync_file, calls = platform.sync_file, [append(name, "x\n") for name in old_files(local)]

    def fail_once(_):
        monkeypatch.setattr(platform, "sync_file", sync_file)
        fail("fsync")

    monkeypatch.setattr(platform, "sync_file", fail_once)
    assert await errors(starter(local)(*calls)) == ["outcome_unknown", *[None] * 5]
    assert set(map(local.text_of, NAMES)) == {"old\nx\n"}


async def test_a_read_meanwhile_costs_no_notice(local):
    ask, other = grouping(), Caller(local.workspace, "other")
    writer = Caller(local.workspace, "writer", conversation="own", arrived=time.monotonic())
    shared, own, unrelated, *_ = old_files(local)
    await ask("read_file", {"path": shared}, writer)
    await ask(*append(own, "x\n"), writer)
    await ask(*append(shared, "news\n"), other)

    async def read_after_the_landing():
        await asyncio.sleep(0)
        await ask("read_file", {"path": own}, writer)

    reply, *_ = await asyncio.gather(
        ask(*append(shared, "x\n"), writer),
        ask(*append(unrelated, "x\n"), other),
        read_after_the_landing(),
    )
    assert reply.data["notices"] == [f"Since you saw it: {shared} changed by other."]


async def test_a_groups_queries_do_not_grow_with_it(local):
    async def queries(names):
        calls, seen = [write(n, local.read(n)["version"], f"{names}\n") for n in names], []
        ask = grouping()
        caller = Caller(local.workspace, "writer", arrived=time.monotonic())
        with intercepted(lambda name, _: seen.append(name), reads=True):
            replies = await asyncio.gather(*(ask(*call, caller) for call in calls))
        assert not any(reply.is_error for reply in replies)
        return seen.count("rows")

    old_files(local)
    await queries(NAMES)
    assert await queries(NAMES) <= await queries(NAMES[:2])


async def test_a_refused_text_is_known_again_in_a_group(at_once, versions, gate, groups):
    name, other = NAMES[:2]
    gate.ok("append_file", path=name, content="theirs\n")
    assert await errors(at_once(write(name, versions[name]))) == ["conflict"]
    versions[name] = gate.read(name)["version"]
    tasks = at_once(*(write(*each) for each in versions.items()))
    assert await errors(tasks) == ["stale_content", *[None] * 5] and groups == [5]
    assert gate.text_of(name) == "old\ntheirs\n" and gate.text_of(other) == "new\n"


async def test_a_groups_texts_are_kept_as_deltas(at_once, gate, groups):
    old = "".join(f"line {number}\n" for number in range(500))
    calls = [write(name, gate.put(name, old)["version"], old + name) for name in NAMES]
    assert await errors(at_once(*calls)) == [None] * 6 and groups == [6]
    with gate.workspace.backend.tables() as sql:
        assert sql.rows("SELECT COUNT(*) FROM blobs WHERE depth = 1") == [(6,)]


@pytest.mark.posix
async def test_a_file_that_cannot_be_looked_at_holds_nobody_up(local, folder, caplog):
    calls = [write(*each) for each in old_files(local).items()]
    os.mkfifo(folder / "pipe")
    tasks = starter(local)(write("pipe", "new"), *calls)
    assert await errors(tasks) == ["not_allowed", *[None] * 6] and not caplog.records


@pytest.mark.posix
async def test_each_group_looks_for_protected_links_anew(local, folder):
    start = starter(local)
    assert await errors(start(*(append(name, "x\n") for name in NAMES))) == [None] * 6
    (folder / ".mcp.json").symlink_to(NAMES[-1])
    tasks = start(*(append(name, "x\n") for name in NAMES))
    assert await errors(tasks) == [*[None] * 5, "not_allowed"]


async def test_a_fault_in_a_reply_repeats_nothing(at_once, versions, gate, monkeypatch):
    text = writing._text

    def fail_once(*_):
        monkeypatch.setattr(writing, "_text", text)
        raise MemoryError

    monkeypatch.setattr(writing, "_text", fail_once)
    tasks = at_once(*(append(name, "x\n") for name in NAMES))
    assert await errors(tasks) == ["outcome_unknown", *[None] * 5]
    assert set(map(gate.text_of, NAMES)) == {"old\nx\n"}


async def test_a_call_that_is_cancelled_in_its_group_uses_up_no_notice(local, monkeypatch):
    ask, backend = grouping(), local.workspace.backend
    writer, other = (Caller(local.workspace, n, conversation=n) for n in ("writer", "other"))
    shared, own, unrelated, *_ = old_files(local)
    await ask("read_file", {"path": shared}, writer)
    await ask(*append(shared, "news\n"), other)
    loop, apply = asyncio.get_running_loop(), backend.apply

    async def cancel():
        doomed.cancel()
        await asyncio.wait([doomed])

    def cancel_and_apply(plans, checkpoint):
        asyncio.run_coroutine_threadsafe(cancel(), loop).result()
        return apply(plans, checkpoint)

    monkeypatch.setattr(backend, "apply", cancel_and_apply)
    doomed = asyncio.create_task(ask(*append(own, "x\n"), writer))
    await ask(*append(unrelated, "x\n"), other)
    reply = await ask(*append(own, "y\n"), writer)
    assert doomed.cancelled()
    assert reply.data["notices"] == [f"Since you saw it: {shared} changed by other."]


async def test_a_notice_that_waits_for_a_lock_holds_nobody_else_up(local, folder):
    ask = grouping()
    writer, other = (Caller(local.workspace, n, conversation=n) for n in ("writer", "other"))
    own, unrelated, *_ = old_files(local)
    local.put("in/seen", "old\n")
    await ask("read_file", {"path": "in/seen"}, writer)
    (folder / "in/seen").write_text("from outside\n")
    with local.workspace.backend.exclusive([local.workspace.resolve("in/seen")]):
        slow = asyncio.create_task(ask(*append(own, "x\n"), writer))
        assert not (await ask(*append(unrelated, "x\n"), other)).is_error
    assert (await slow).data["notices"] == ["Since you saw it: in/seen changed by outside."]
