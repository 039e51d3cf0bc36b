"""Does PostgreSQL's part of `verify`, `prune`, `forget` and `stats`."""

from ..tables.sql import Sql

_TABLES_WITH_TEXT = ("blobs", "drafts", "draft_paths", "replays", "secret_files", "versions")
_LIVE = "(SELECT v.* FROM heads h JOIN versions v ON v.id = h.version WHERE v.digest IS NOT NULL)"
_PROBLEMS = {
    "is listed as a file, but has no current version": f"""
        SELECT path FROM tree WHERE kind = 'file' EXCEPT SELECT path FROM {_LIVE} f""",
    "has a current version, but is not listed as a file": f"""
        SELECT path FROM {_LIVE} f EXCEPT SELECT path FROM tree WHERE kind = 'file'""",
    "is in a folder that does not exist": """
        SELECT path FROM tree t WHERE parent <> '/'
        AND NOT EXISTS (SELECT FROM tree WHERE path = t.parent AND kind = 'folder')""",
    "has lost its current text": f"""
        SELECT path FROM {_LIVE} f WHERE NOT EXISTS (SELECT FROM blobs WHERE id = f.blob)
        EXCEPT SELECT path FROM secret_files""",
    "has a secret text kept for no current file": f"""
        SELECT path FROM secret_files EXCEPT SELECT path FROM {_LIVE} f WHERE blob IS NULL""",
}


def check(sql: Sql) -> list[str]:
    return [
        f"{path} {problem}."
        for problem, query in _PROBLEMS.items()
        for (path,) in sql.rows(f"{query} ORDER BY 1")
    ]


def reclaim(sql: Sql) -> None:
    """A plain VACUUM would leave removed text in the pages' free space."""
    for table in _TABLES_WITH_TEXT:
        sql.run(f"VACUUM (FULL, ANALYZE) {table}")


def stored_bytes(sql: Sql) -> int:
    return sql.rows(
        "SELECT sum(pg_total_relation_size(c.oid)) FROM pg_class c JOIN pg_namespace n"
        " ON n.oid = c.relnamespace WHERE n.nspname = current_schema() AND c.relkind = 'r'"
    )[0][0]
