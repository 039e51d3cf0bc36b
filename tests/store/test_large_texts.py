"""The shortcuts for large texts give what the plain ways do."""

import gc
import os
import random

import pytest

from casgate.store.base import digest
from casgate.store.base.caches import Caches
from casgate.store.base.digest import BLOCK, digest_after, digest_of
from casgate.store.base.records import Effect
from casgate.store.system import platform
from casgate.store.text.diff import trim, trim_bytes
from casgate.store.working_copy import disk, steps


def changed(draw, old):
    start = draw.randint(0, len(old))
    end = min(len(old), start + draw.choice([0, 1, 1, 20]))
    return old[:start] + bytes(draw.choices(b"ab", k=draw.choice([0, 1, 1, 30]))) + old[end:]


def shared(old, new):
    return [*map(int.__eq__, old, new), False].index(False)


def test_a_digest_after_changes_is_that_of_the_whole_text(monkeypatch):
    monkeypatch.setattr(digest, "BLOCK", 16)
    caches = Caches()
    draw, old, known = random.Random(1), b"", b""
    for _ in range(1000):
        new = changed(draw, old)[: draw.choice([64, 300, 300])]
        old, known = new, digest_after(new, known, trim_bytes(old, new).old_start, caches)
        assert known == digest_of(new)


def test_trimming_leaves_what_lies_between_the_shared_ends():
    draw = random.Random(2)
    for _ in range(500):
        old = bytes(draw.choices(b"aaab", k=draw.choice([0, 3, 64, 512, 700, 5000])))
        new = changed(draw, old)
        start = shared(old, new)
        end = shared(old[start:][::-1], new[start:][::-1])
        expected = (start, len(old) - end, start, len(new) - end)
        assert trim(old, new) == trim_bytes(old, new) == expected


@pytest.mark.parametrize("moment", ["before the call", "at the swap"])
def test_a_save_of_the_same_size_and_time_is_not_lost(local, folder, moment, monkeypatch):
    file, exchange = folder / "large", platform.exchange
    version = local.put("large", "line\n" * BLOCK)["version"]

    def save():
        found = file.stat()
        with file.open("r+b") as opened:
            opened.seek(3 * BLOCK)
            opened.write(b"X")
        os.utime(file, ns=(found.st_atime_ns, found.st_mtime_ns))

    def save_and_swap(*spots):
        monkeypatch.setattr(platform, "exchange", exchange)
        save()
        exchange(*spots)

    if moment == "at the swap":
        monkeypatch.setattr(platform, "exchange", save_and_swap)
    else:
        save()
    assert local.write("large", "new\n" + "line\n" * BLOCK, version).error == "conflict"
    assert b"X" in file.read_bytes()


def test_a_save_that_leaves_the_stamp_alone_is_not_lost(local, folder, monkeypatch):
    version, backend = local.put("small", "old\n")["version"], local.workspace.backend
    apply = backend.apply

    def save_and_apply(*arguments):
        (folder / "small").write_text("OLD\n")
        return apply(*arguments)

    for module in (disk, steps):
        monkeypatch.setattr(module, "stamp_of", lambda found: str(found.st_ino))
    monkeypatch.setattr(backend, "apply", save_and_apply)
    assert local.write("small", "new\n", version).error == "conflict"
    assert (folder / "small").read_text() == "OLD\n"


def test_a_commit_that_is_taken_back_leaves_no_text_to_the_collector(local, folder, monkeypatch):
    exchange = platform.exchange
    local.put("a", "one\ntwo\n")

    def save_and_swap(*spots):
        monkeypatch.setattr(platform, "exchange", exchange)
        (folder / "a").write_text("ONE\ntwo\n")
        exchange(*spots)

    monkeypatch.setattr(platform, "exchange", save_and_swap)
    gc.collect()
    gc.disable()
    try:
        assert not local.edit("a", "two", "2").error
        kept = [each for each in gc.get_objects() if type(each) is Effect]
    finally:
        gc.enable()
    assert not [effect for effect in kept if effect.data == b"one\n2\n"]
