"""Switches casgate's guards off one at a time, to show that the simulation would miss them."""

import stat
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

from casgate.store.commit import pipeline
from casgate.store.db.tables import commits
from casgate.store.working_copy.displaced import Displaced
from casgate.store.working_copy.steps import Replace
from casgate.tools import writing
from casgate.tools.tool import Caller

from .disk import Disk
from .seam import Seam


class Guard(NamedTuple):
    switched_off: Callable
    is_needed_in: Callable
    """It tells from a seed's weather whether that seed is worth playing."""


def _refusal_teaches_when_final():
    """Without it, a refusal that meets a busy lock still counts as seen."""
    store_refusal = pipeline._store_refusal

    def teach_first(task, error):
        task.job.memory.note_shown(error.shown)
        store_refusal(task, error)

    return patch.object(pipeline, "_store_refusal", teach_first)


def _reply_teaches_when_delivered():
    memory = Caller.memory
    return patch.object(Caller, "memory", lambda c, *name: memory(c._replace(lessons=None), *name))


def _sync_of(is_of_kind):
    sync = Disk.sync
    return patch.object(Disk, "sync", lambda disk, node: is_of_kind(node.mode) or sync(disk, node))


def _sync_of_store():
    connect = Seam.connect

    def never_syncing(seam, path, **options):
        connection = connect(seam, path, **options)
        execute = connection.execute
        connection.execute = lambda query, *values: execute(query.replace("FULL", "OFF"), *values)
        return connection

    return patch.object(Seam, "connect", never_syncing)


@contextmanager
def _look_after_swap():
    """Without it, a file that has been checked is replaced and thrown away."""
    appended = Replace._appended
    with (
        patch.object(Replace, "_appended", lambda s, file: b"" if s.done else appended(s, file)),
        patch.object(Displaced, "retire", lambda _, at, file, *__: at(file).remove()),
    ):
        yield


def _check_of_heads():
    return patch.object(commits, "heads_hold", lambda *_: True)


def _replay():
    actor = writing.Actor
    return patch.object(writing, "Actor", lambda *fields: replace(actor(*fields), key=None))


def _is_board(weather):
    """Tell whether agents mostly take the tasks of one file, with edits that have no version."""
    is_edited = weather.kinds.count("edit") * 2 > len(weather.kinds)
    return is_edited and len(weather.paths) == 1 and not (weather.versions or weather.outside)


def _is_race(weather):
    """Tell whether agents mostly race for one file with writes that leave its bytes the same."""
    is_written = weather.kinds.count("write") * 2 > len(weather.kinds)
    is_close = len(weather.paths) == 1 and weather.switching > 0.01
    return is_written and is_close and weather.same_bytes and not weather.busy_locks


GUARDS = {
    "final-refusal": Guard(_refusal_teaches_when_final, lambda w: w.busy_locks and _is_board(w)),
    "delivered-reply": Guard(_reply_teaches_when_delivered, lambda w: w.cancels and _is_board(w)),
    "file-sync": Guard(partial(_sync_of, stat.S_ISREG), lambda w: w.power_cuts),
    "folder-sync": Guard(partial(_sync_of, stat.S_ISDIR), lambda w: w.power_cuts),
    "store-sync": Guard(_sync_of_store, lambda w: w.power_cuts),
    "look-after-swap": Guard(_look_after_swap, lambda w: w.outside > 0.1),
    "check-of-heads": Guard(_check_of_heads, _is_race),
    "replay": Guard(_replay, lambda w: w.cancels or w.crashes),
}
