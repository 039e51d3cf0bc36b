"""Answers the relay of command hooks, on a socket that only this user can use."""

import hmac
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ...tools.tool import Reply
from .relay import CARD, FOLDER

_MOST_ADDRESS_BYTES = 100
_MOST_BYTES = 256 * 1024 * 1024
_SECONDS = 5


class Listener:
    """Listens on a Unix socket, or on a loopback port where there are none or the path is long."""

    def __init__(
        self, roots: Sequence[str], answer: Callable[[bytes], Reply], owner: str = ""
    ) -> None:
        self._answer = answer
        self._asked, self._answered = secrets.token_hex(16), secrets.token_hex(16)
        folder = Path(FOLDER).expanduser()
        folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        _remove_dead_cards(folder)
        self._card = folder / f"{time.time_ns():x}{CARD}"
        address = str(self._card.with_suffix(""))
        if sys.platform != "win32" and len(os.fsencode(address)) < _MOST_ADDRESS_BYTES:
            self._socket = socket.create_server(address, family=socket.AF_UNIX)
        else:
            self._socket = socket.create_server(("127.0.0.1", 0))
            address = str(self._socket.getsockname()[1])
        # On Windows a relay is not told its parent, and goes by the folders alone.
        parent = "" if sys.platform == "win32" else str(os.getppid())
        lines = (address, self._asked, self._answered, owner or parent, *roots)
        with open(self._card, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as card:
            card.write(os.fsencode("\n".join(lines)))
        threading.Thread(target=self._accept, name="casgate relay", daemon=True).start()

    def close(self) -> None:
        _remove(self._card)
        self._socket.close()

    def _accept(self) -> None:
        while self._socket.fileno() >= 0:
            try:
                link, _ = self._socket.accept()
                threading.Thread(target=self._serve, args=(link,), daemon=True).start()
            except (OSError, RuntimeError):
                time.sleep(0.1)  # The process is out of descriptors or threads for now.

    def _serve(self, link: socket.socket) -> None:
        link.settimeout(_SECONDS)
        with suppress(OSError), link, link.makefile("rb") as stream:
            if hmac.compare_digest(stream.read(len(self._asked)), self._asked.encode()):
                link.sendall(self._answered.encode())
                pieces = iter(lambda: stream.read(1 << 20), b"")
                payload = b"".join(next(pieces, b"") for _ in range(_MOST_BYTES >> 20))
                reply = self._answer(payload)
                link.sendall(reply.text.encode())  # This fails if the relay has given up.
                reply.learn()  # The relay waits for the link to close, so no event overtakes this.


def _remove_dead_cards(folder: Path) -> None:
    for card in folder.glob(f"*{CARD}"):
        with suppress(OSError, ValueError):
            address = os.fsdecode(card.read_bytes()).partition("\n")[0]
            if address and _is_dead(address):
                _remove(card)


def _is_dead(address: str) -> bool:
    try:
        if sys.platform == "win32" or address.isdecimal():
            # Binding tells at once, whereas Windows takes two seconds to refuse a connection.
            socket.create_server(("127.0.0.1", int(address))).close()
            return True
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(1)
            probe.connect(address)
    except (ConnectionRefusedError, FileNotFoundError):
        return True
    return False


def _remove(card: Path) -> None:
    for path in (card, card.with_suffix("")):
        with suppress(OSError):
            path.unlink()
