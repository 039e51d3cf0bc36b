"""Tells a commit that is under way from one whose server has died.

Each commit holds a ticket, which is a locked file beside the store. The system frees the lock when
the process ends. The file also carries a note of the temporary files to clear up in that case.
"""

import os
import secrets
from collections.abc import Generator
from contextlib import contextmanager, suppress

from ..base.paths import join
from ..db.tables import codec
from ..system import platform
from ..system.path_at import PathAt
from .intent import with_classes
from .scratch import Scratch
from .steps import Step

_ENDING = ".ticket"
_INODES = "inodes "


class Ticket:
    def __init__(self, name: str, file: PathAt) -> None:
        self.name = name
        self.is_clear = True
        """Its note names nothing that is left to clear up."""
        self._file = file
        self._end = 0
        self._fd = file.open(os.O_RDWR | os.O_CREAT)

    def try_lock(self) -> bool:
        return platform.try_lock(self._fd) and self.exists()

    def exists(self) -> bool:
        return os.fstat(self._fd).st_nlink > 0

    def note_steps(self, steps: list[Step]) -> None:
        """Note the steps, before any of their spare files is made."""
        self._write(codec.dumps(steps))

    def note_staged(self, steps: list[Step]) -> None:
        """Add the inodes of the steps that were noted last, whose staged files are whole now."""
        self._write(_INODES + str([step.inode for step in steps]))

    def noted_steps(self) -> list[Step]:
        """Return the steps of the ticket's last commit, as far as they were noted."""
        notes = platform.read_at(self._fd, os.fstat(self._fd).st_size, 0).partition(b"\n\n")[0]
        steps: list[Step] = []
        for note in notes.decode(errors="replace").split("\n"):
            with suppress(ValueError):
                if note.startswith(_INODES):
                    inodes = codec.loads(list[int], note.removeprefix(_INODES))
                    for step, inode in zip(steps, inodes, strict=True):
                        step.inode = inode
                else:
                    steps = with_classes(codec.loads(list[Step], note))
        return steps

    def close(self) -> None:
        """Let go of the ticket. Unless it is clear, its file stays for whoever takes it next."""
        with suppress(OSError):
            if self.is_clear:
                self._file.remove()
        with suppress(OSError):
            os.close(self._fd)

    def _write(self, note: str) -> None:
        """A note follows the commit's earlier ones, in case it is cut short."""
        start, self.is_clear = 0 if self.is_clear else self._end, False
        line = note.encode() + b"\n"
        platform.write_at(self._fd, line + b"\n", start)
        self._end = start + len(line)


class Tickets:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._idle: list[Ticket] = []

    @contextmanager
    def issued(self, count: int) -> Generator[list[Ticket]]:
        """Hold tickets for new commits. One that ends clear stays locked, and is used again."""
        tickets: list[Ticket] = []
        try:
            for _ in range(count):
                tickets.append(self._idle_or_new())
            yield tickets
        finally:
            for ticket in tickets:
                if ticket.is_clear:
                    self._idle.append(ticket)
                else:
                    ticket.close()

    @contextmanager
    def seized(self, name: str) -> Generator[Ticket | None]:
        """Hold the ticket of that name, or give None if somebody else does."""
        ticket = self._try(name)
        try:
            yield ticket
        finally:
            if ticket:
                ticket.close()

    def names(self) -> list[str]:
        with suppress(FileNotFoundError):
            files = os.listdir(self._scratch.folder)
            return [each.removesuffix(_ENDING) for each in files if each.endswith(_ENDING)]
        return []

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _idle_or_new(self) -> Ticket:
        with suppress(IndexError):
            while not (idle := self._idle.pop()).exists():
                idle.is_clear = False
                idle.close()
            return idle
        while not (ticket := self._try(secrets.token_hex(8))):
            pass
        ticket.is_clear = True
        return ticket

    def _try(self, name: str) -> Ticket | None:
        self._scratch.prepare()
        ticket = Ticket(name, PathAt(join(self._scratch.folder, name + _ENDING)))
        ticket.is_clear = locked = False
        try:
            locked = ticket.try_lock()
        finally:
            if not locked:
                ticket.close()
        return ticket if locked else None
