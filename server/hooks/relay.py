"""Passes a command hook's input to a running server, and prints the answer.

This runs as a script for every tool call, so it imports nothing from casgate, and little else.
Whatever goes wrong, it prints nothing and the tool runs.

Each server that listens leaves a card in the user's own `~/.casgate/relay`: one line each for its
address, the secret that it wants, the secret that it answers with, its owner, and then its
folders. The owner is its parent's process id, or `cursor`, whose hooks cannot know that id.
"""

import _socket  # `socket` takes longer to import than all the rest takes to run.
import os
import sys

FOLDER = os.path.join("~", ".casgate", "relay")
CARD = ".card"
CURSOR = "cursor"
_SECONDS = 15


def main() -> None:
    payload, parent = sys.stdin.buffer.read(), sys.argv[1:2]
    folder = os.path.expanduser(FOLDER)
    # Cursor runs a user's hooks in the folder of its own settings.
    start = os.environ.get("CURSOR_PROJECT_DIR", ".") if parent == [CURSOR] else "."
    here = os.path.normcase(os.path.join(os.path.realpath(start), ""))
    cards: list[list[str]] = []
    for name in sorted(os.listdir(folder)):
        try:
            if name.endswith(CARD):
                with open(os.path.join(folder, name), "rb") as card:
                    cards.append(os.fsdecode(card.read()).split("\n"))
        except OSError:
            continue  # That server has just ended.
    # The client's own server is best. Failing that, always the oldest one that serves this folder.
    cards = [card for card in cards if (card[3:4] == [CURSOR]) == (parent == [CURSOR])]
    own = [card for card in cards if card[3:4] == parent]
    near = [card for card in own or cards if any(_overlap(here, root) for root in card[4:])]
    for card in near or own:
        try:
            sys.stdout.buffer.write(_ask(card, payload))
            return
        except TimeoutError:
            return  # Another server knows nothing of this conversation.
        except OSError:
            continue  # That server was killed.


def _overlap(here: str, root: str) -> bool:
    root = os.path.normcase(os.path.join(root, ""))
    return here.startswith(root) or root.startswith(here)


def _ask(card: list[str], payload: bytes) -> bytes:
    address, asked, answered = card[:3]
    if sys.platform == "win32" or address.isdecimal():
        link, place = _socket.socket(_socket.AF_INET), ("127.0.0.1", int(address))
    else:
        link, place = _socket.socket(_socket.AF_UNIX), address
    try:
        link.settimeout(_SECONDS)
        link.connect(place)
        link.sendall(asked.encode())
        # Another program may have taken over a dead server's port, and must get no file's text.
        if link.recv(len(answered)) != answered.encode():
            raise ConnectionError
        link.sendall(payload)
        link.shutdown(_socket.SHUT_WR)
        return b"".join(iter(lambda: link.recv(1 << 16), b""))
    finally:
        link.close()


if __name__ == "__main__":
    try:  # noqa: SIM105
        main()
    except OSError:
        pass
