"""No statement has more variables than the 999 that SQLite took before 3.32."""

import sqlite3
from contextlib import closing

from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change, Revert
from casgate.store.db.sqlite import database
from casgate.store.db.tables import tallies
from casgate.store.history.log import Query
from casgate.store.upkeep import forget, prune, verify
from casgate.store.workspace import Workspace

FILES = 1100


def test_large_folders_work_within_the_limit(tmp_path, monkeypatch):
    connect = database.Connection.__init__

    def limited(self, path):
        connect(self, path)
        self.raw.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)

    monkeypatch.setattr(database.Connection, "__init__", limited)
    monkeypatch.setattr(tallies, "BATCH", 32)
    root = tmp_path / "project"
    (root / "a").mkdir(parents=True)
    for index in range(FILES):
        (root / "a" / f"{index}.md").write_text(f"{index}\n")
    with closing(Workspace.open([str(root)], str(tmp_path / "store.db"))) as workspace:
        backend, actor = workspace.backend, Actor("mover")
        workspace.history.log(None, Query())
        moved = workspace.commit(Batch((Change("move", "a", destination="b"),)), actor)
        workspace.commit(Revert(moved.commit), actor)
        assert len(list((root / "a").iterdir())) == FILES
        for index in range(32):  # The statistics are summed, with a row for each path.
            workspace.commit(Batch((Change("append", f"a/{index}.md", content="x"),)), actor)
        assert forget.apply(backend, str(root / "a")).versions
        assert prune.apply(backend, prune.plan(backend, prune.PruneRules(None, 0))) > FILES
        assert verify.verify(backend).problems == []
