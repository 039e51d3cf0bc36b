"""Switches casgate's guards off one at a time, to show that the simulation would miss them."""

import os
import stat
from unittest.mock import patch

from casgate.store.commit import pipeline
from casgate.store.db.tables import commits
from casgate.store.knowledge.memory import Memory
from casgate.store.working_copy.steps import Replace
from casgate.tools.tool import Caller

from .disk import Disk
from .seam import Seam


def _refusal_teaches_when_final():
    """Without it, a refusal that meets a busy lock still counts as seen."""
    store_refusal = pipeline._store_refusal

    def teach_first(task, error):
        Memory.note_shown(task.job.memory, error.shown)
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


def _lock_of_folders():
    flock = Seam.flock
    return patch.object(Seam, "flock", lambda s, fd, how: os.path.isdir(fd) or flock(s, fd, how))


def _look_after_swap():
    appended = Replace._appended
    return patch.object(Replace, "_appended", lambda s, file: b"" if s.done else appended(s, file))


GUARDS = {
    "final-refusal": _refusal_teaches_when_final,
    "delivered-reply": _reply_teaches_when_delivered,
    "file-sync": lambda: _sync_of(stat.S_ISREG),
    "folder-sync": lambda: _sync_of(stat.S_ISDIR),
    "store-sync": _sync_of_store,
    "folder-lock": _lock_of_folders,
    "look-after-swap": _look_after_swap,
    "check-of-heads": lambda: patch.object(commits, "heads_hold", lambda *_: True),
    "replay": lambda: patch.object(pipeline, "first_result", lambda _: None),
}
