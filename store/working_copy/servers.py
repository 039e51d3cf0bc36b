"""Tells whether another server on the same store is alive.

A server that wants to be found holds a lock on a file beside the store, which the system frees
however the process ends.
"""

import os
import secrets
import threading
from contextlib import suppress

from ..base.paths import join
from ..system import platform
from ..system.path_at import PathAt
from .scratch import Scratch

_ENDING = ".server"


class Servers:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._mutex = threading.Lock()
        self._own: tuple[str, int] | None = None

    def own_name(self) -> str:
        with self._mutex:
            while not (self._own and os.fstat(self._own[1]).st_nlink):
                self.close()
                self._own = self._enter()
            return self._own[0]

    def is_alive(self, name: str) -> bool:
        """This needs no permission to write, so it works in a sandbox."""
        try:
            with self._file(name).opened() as fd:
                if not platform.try_lock(fd, shared=True):
                    return True
                with suppress(OSError):
                    self._file(name).remove()
        except OSError:
            pass
        return False

    def close(self) -> None:
        if own := self._own:
            self._own = None
            os.close(own[1])
            with suppress(OSError):
                self._file(own[0]).remove()

    def _enter(self) -> tuple[str, int] | None:
        self._scratch.prepare()
        for file in os.listdir(self._scratch.folder):
            if file.endswith(_ENDING):
                self.is_alive(file.removesuffix(_ENDING))  # This clears up after a dead one.
        name = secrets.token_hex(8)
        fd = self._file(name).open(os.O_RDWR | os.O_CREAT)
        if platform.try_lock(fd):
            return name, fd
        os.close(fd)
        return None

    def _file(self, name: str) -> PathAt:
        return PathAt(join(self._scratch.folder, name + _ENDING))
