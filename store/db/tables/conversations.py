"""Keeps the conversations that hooks have told of, and where in the history each turn starts."""

from collections.abc import Collection
from typing import NamedTuple

from .sql import Sql, marks, run_in


class Conversation(NamedTuple):
    session: str
    """The client resumes the conversation by this id."""
    name: str
    client: str
    folder: str
    title: str | None
    started: float
    acted: float
    server: str | None
    """The conversation is open only while this server is alive."""

    @property
    def is_open(self) -> bool:
        return self.server is not None

    def overlaps(self, other: "Conversation") -> bool:
        """A conversation lives from its first event to its last, and on while it is open."""
        return all(a.is_open or a.acted >= b.started for a, b in ((self, other), (other, self)))


class Turn(NamedTuple):
    id: int
    session: str
    title: str | None
    position: str
    """The history had reached this at the prompt. The turn reaches up to the next one's."""
    started: float
    ended: float | None
    ran: int | None
    """It is 1 if a command ran in it that may have changed something, recorded or not."""


_CONVERSATIONS = f"SELECT {', '.join(Conversation._fields)} FROM conversations"


def note(sql: Sql, row: Conversation) -> None:
    """Add a conversation, or note that it has acted again."""
    sql.run(
        f"INSERT INTO conversations VALUES ({marks(row)}) ON CONFLICT (session) DO UPDATE SET"
        " name = excluded.name, acted = excluded.acted,"
        " server = COALESCE(excluded.server, conversations.server)",
        row,
    )


def start_turn(sql: Sql, session: str, folder: str, title: str | None) -> None:
    """The first title that a conversation gets is its own too."""
    end_turn(sql, session)
    sql.run(
        "INSERT INTO turns (session, title, position, started) VALUES (?,?,?,?)",
        [session, title, sql.position(), sql.now()],
    )
    sql.run(
        "UPDATE conversations SET folder = ?, title = COALESCE(title, ?) WHERE session = ?",
        [folder, title, session],
    )


def note_command(sql: Sql, name: str) -> None:
    sessions = "SELECT session FROM conversations WHERE name = ?"
    sql.run(f"UPDATE turns SET ran = 1 WHERE ended IS NULL AND session IN ({sessions})", [name])


def end_turn(sql: Sql, session: str) -> None:
    sql.run("UPDATE turns SET ended = ? WHERE session = ? AND ended IS NULL", [sql.now(), session])


def close(sql: Sql, session: str) -> None:
    end_turn(sql, session)
    sql.run("UPDATE conversations SET server = NULL WHERE session = ?", [session])


def acted_since(sql: Sql, time: float) -> list[Conversation]:
    """Return those that have acted since a time or may still be open, the latest first."""
    query = f"{_CONVERSATIONS} WHERE acted >= ? OR server IS NOT NULL ORDER BY acted DESC"
    return [Conversation._make(row) for row in sql.rows(query, [time])]


def named(sql: Sql, name: str) -> list[Conversation]:
    """Return a name's conversations, the latest first. Only a chosen name can have several."""
    rows = sql.rows(f"{_CONVERSATIONS} WHERE name = ? ORDER BY acted DESC", [name])
    return [Conversation._make(row) for row in rows]


def servers(sql: Sql) -> list[str]:
    rows = sql.rows("SELECT DISTINCT server FROM conversations WHERE server IS NOT NULL")
    return [server for (server,) in rows]


def forget_server(sql: Sql, server: str) -> None:
    sql.run("UPDATE conversations SET server = NULL WHERE server = ?", [server])


def turns(sql: Sql, name: str) -> list[Turn]:
    """Return the turns under a name, the oldest first."""
    sessions = "SELECT session FROM conversations WHERE name = ?"
    query = f"SELECT {', '.join(Turn._fields)} FROM turns WHERE session IN ({sessions}) ORDER BY id"
    return [Turn._make(row) for row in sql.rows(query, [name])]


def clear_titles(sql: Sql, sessions: Collection[str]) -> None:
    for table in ("conversations", "turns"):
        run_in(sql, f"UPDATE {table} SET title = NULL WHERE session IN", sessions)


def remove(sql: Sql, sessions: Collection[str]) -> None:
    for table in ("conversations", "turns"):
        run_in(sql, f"DELETE FROM {table} WHERE session IN", sessions)
