"""A large tree is scanned by its changes, which must come to the same as scanning all of it."""

import asyncio
import gc
import os
import random
import shutil
from contextlib import closing, suppress

import pytest
from trees import plant_text

from casgate.store.working_copy import browse, feed, scan
from casgate.store.workspace import Workspace

pytestmark = pytest.mark.linux


@pytest.fixture(autouse=True)
def _every_tree_is_large(monkeypatch):
    monkeypatch.setattr(feed, "FOLLOWED_FROM", 0)


def refresh(gate):
    workspace = gate.workspace
    return workspace.backend.refresh(workspace.roots[0], workspace.access.serves)


def history(gate):
    with gate.workspace.backend.tables() as sql:
        return sql.rows("SELECT path, number, action, digest FROM versions ORDER BY 1, 2")


def disturb(chance, folder, gates):
    def name(*last):
        return "/".join([*chance.choices(["a", "b", "out"], k=chance.randint(0, 2)), *last])

    file, inner = name(chance.choice(["x", "y", "z.log"])), name(chance.choice(["a", "b", "out"]))
    actions = [
        *[lambda: plant_text(folder, file, text=str(chance.random()))] * 4,
        lambda: (folder / file).unlink(),
        lambda: (folder / file).rename(folder / name("y")),
        lambda: (folder / inner).rename(folder / name(chance.choice(["a", "out"]))),
        lambda: shutil.rmtree(folder / inner),
        lambda: (folder / inner).symlink_to(folder / "b"),
        lambda: (folder / inner).unlink(),
        lambda: plant_text(folder, inner),
        lambda: plant_text(folder, name(".gitignore"), text=chance.choice(["out/", "*.log", ""])),
        lambda: [gate.call("read_file", path=file) for gate in gates],
    ]
    with suppress(OSError):
        chance.choice(actions)()


@pytest.mark.parametrize("seed", range(3))
def test_following_changes_gives_the_history_that_full_scans_give(connect, folder, tmp_path, seed):
    following, full = connect([folder]), connect([folder], tmp_path / "other.db")
    full.workspace.backend._feed._is_large = lambda _: False
    chance = random.Random(seed)
    for step in range(60):
        assert refresh(following) and refresh(full)
        assert history(following) == history(full), step
        for _ in range(chance.randint(1, 4)):
            disturb(chance, folder, (following, full))
    assert len(history(full)) > 30


def test_a_scan_looks_only_at_what_has_changed(local, folder, monkeypatch):
    plant_text(folder, *(f"{n}/{m}" for n in range(5) for m in range(5)))
    assert refresh(local) and refresh(local)
    looked = []
    monkeypatch.setattr(scan, "stamp_at", lambda path: looked.append(path) or "")
    monkeypatch.setattr(browse, "children", looked.append)
    plant_text(folder, "3/3", text="changed")
    assert [each["path"] for each in local.versions()] == ["3/3"]
    assert looked == [str(folder / "3/3")]


def test_a_first_scan_goes_on_where_it_stopped(local, folder, monkeypatch):
    names = [f"{a}/{b}/{c}" for a in "ab" for b in "ab" for c in "123"]
    plant_text(folder, *names)

    def check_time(self):
        self._batch.steps = getattr(self._batch, "steps", 0) + 1
        if self._batch.steps > 6:
            raise scan.OutOfTime

    monkeypatch.setattr("casgate.store.working_copy.disk.Disk._is_past", lambda *_: True)
    monkeypatch.setattr(scan.Scan, "_check_time", check_time)
    assert not refresh(local) and any(refresh(local) for _ in names)
    assert [row[2] for row in history(local)] == ["seen"] * len(names)


def test_nothing_is_missed_when_the_kernel_drops_events_or_the_folder_is_replaced(local, folder):
    plant_text(folder, "a", "b")
    assert refresh(local) and refresh(local)
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for index in range(min(int(limit.read()), 100_000) + 1):
            os.utime(folder / "ab"[index % 2])
    plant_text(folder, "late")
    assert local.versions()[0]["path"] == "late"
    refresh(local)
    folder.rename(folder.with_name("old"))
    shutil.copytree(folder.with_name("old"), folder)
    plant_text(folder, "fresh")
    assert local.versions()[0]["path"] == "fresh"


def test_only_a_few_trees_keep_their_watches_and_none_after_the_end(folder, store):
    def watchers():
        links = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
        return sum("inotify" in link for link in links)

    plant_text(folder, *(f"{n}/a" for n in range(6)))
    gc.collect()
    before = watchers()
    with closing(Workspace.open([str(folder)], str(store))) as workspace:
        for n in range(6):
            assert workspace.backend.refresh(str(folder / str(n)), workspace.access.serves)
        assert watchers() == before + 4
    assert watchers() == before


async def test_only_versions_at_its_path_wake_a_waiter(connect, folder, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    here, there = connect([folder]), connect([elsewhere])
    async with (
        here.workspace.watch(str(folder)) as mine,
        here.workspace.watch(str(elsewhere.resolve())) as theirs,
    ):
        # Each watch wakes everybody once, as soon as it is in place.
        for wake in (mine, theirs):
            while (
                await asyncio.wait([task := asyncio.create_task(wake())], timeout=1) and task.done()
            ):
                pass
            task.cancel()
        woken = asyncio.create_task(mine())
        there.put("a", "text")
        await theirs()
        await asyncio.sleep(0.1)
        assert not woken.done()
        woken.cancel()
