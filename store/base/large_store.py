"""Tells the user, once, that a store has grown large. casgate never drops history unasked."""

from collections.abc import Callable

LARGE_BYTES = 10**9
_CHECKED_EVERY_BYTES = 1024 * 1024
_ROW_BYTES = 1024


class SizeWatch:
    def __init__(self, stored_bytes: Callable[[], int], notices: list[str]) -> None:
        self._stored_bytes, self._notices = stored_bytes, notices
        self._unchecked = 0
        self._told = False

    def note_write(self, added: int) -> None:
        self._unchecked += added + _ROW_BYTES
        if self._unchecked >= _CHECKED_EVERY_BYTES:
            self.check()

    def check(self) -> None:
        self._unchecked = 0
        if not self._told and (size := self._stored_bytes()) > LARGE_BYTES:
            self._told = True
            self._notices.append(
                f"casgate's store has grown to {size / 10**9:.1f} GB. To drop old versions, the "
                "user can run `casgate prune --all --max-size 500MB`, with this server's --store."
            )
