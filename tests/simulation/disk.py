"""Follows what has been synced in a real folder, and rebuilds it as a power cut might leave it.

A file keeps its synced bytes and the first few of its later writes, of which the last may be torn.
A change of names is kept whole or not at all, and only with the earlier changes of those names.
Syncing a folder keeps the changes in it. Syncing a new file keeps its name too, as on ext4, XFS and
Btrfs. A database keeps its transactions up to the last synced one, and the first few after that.
"""

import posix
import sqlite3
import stat
from dataclasses import dataclass, field

_connect = sqlite3.connect


@dataclass(eq=False)
class Node:
    """A file or a folder. Its number and stamps stand in for the real ones, which differ by run."""

    number: int
    mode: int
    modified: int
    changed: int
    texts: list[bytes] = field(default_factory=lambda: [b""])
    """The synced bytes, and then the bytes after each later write."""


@dataclass
class _Naming:
    names: dict[tuple[Node, str], Node | None]
    made: Node | None
    synced: bool


class Disk:
    def __init__(self, root, clock):
        """`clock` gives the stamp for a change, in nanoseconds."""
        self.root = root
        self.syncs_at_once = False
        self._clock = clock
        self._count = 0
        self._nodes = {}
        self._names = {}
        self._unsettled = []
        self._databases = {}
        self._top = self._add(posix.stat(root))

    def node(self, found):
        return self._nodes.get(found.st_ino)

    def made(self, place, found):
        node = self._add(found)
        self.named({place: node}, node)

    def named(self, names, made=None):
        for (folder, _), node in names.items():
            folder.modified = folder.changed = self._clock()
            if node:
                node.changed = self._clock()
        self._unsettled.append(_Naming(names, made, self.syncs_at_once))

    def wrote(self, node, text):
        node.modified = node.changed = self._clock()
        node.texts = [text] if self.syncs_at_once else [*node.texts, text]

    def sync(self, node):
        del node.texts[:-1]
        for each in self._unsettled:
            if each.made is node or any(folder is node for folder, _ in each.names):
                each.synced = True

    def add_database(self, path, image):
        with open(path, "wb") as file:
            file.write(image)
        with open(path + ".reserve", "wb") as file:
            file.truncate(1 << 24)  # Filling it would take longer than the rest of a seed.
        self._databases[path] = (_connect(path, check_same_thread=False), [])

    def before_unsynced_transaction(self, path):
        if path in self._databases:
            watcher, images = self._databases[path]
            images.append(watcher.serialize())

    def sync_database(self, path):
        if path in self._databases:
            self._databases[path][1].clear()

    def cut_power(self, random):
        """Nothing may have a file open. Return how many changes were lost."""
        keeping = random.choice((0, 0.5))
        lost = self._settle_names(lambda: random.random() < keeping)
        images = {}
        for path, (watcher, earlier) in self._databases.items():
            kept = random.randint(0, len(earlier)) if keeping else 0
            images[path] = earlier[kept] if kept < len(earlier) else watcher.serialize()
            lost += len(earlier) - kept
        for node in dict.fromkeys(filter(None, self._names.values())):
            text = _surviving(node.texts, random) if keeping else node.texts[0]
            lost += text != node.texts[-1]
            node.texts = [text]
        self.close()
        _remove_tree(self.root)
        self._nodes = {}
        self._rebuild(self._top, self.root, {})
        for path, image in images.items():
            self.add_database(path, image)
        return lost

    def close(self):
        for watcher, _ in self._databases.values():
            watcher.close()

    def _add(self, found):
        self._count += 1
        now = self._clock()
        node = self._nodes[found.st_ino] = Node(self._count, found.st_mode, now, now)
        return node

    def _settle_names(self, is_lucky):
        kept, needed, folders = [], set(), set()
        for each in reversed(self._unsettled):
            is_needed = each.made in folders or not needed.isdisjoint(each.names)
            if each.synced or is_needed or is_lucky():
                kept.append(each)
                needed.update(each.names)
                folders.update(folder for folder, _ in each.names)
        for each in reversed(kept):
            self._names |= each.names
        lost, self._unsettled = len(self._unsettled) - len(kept), []
        return lost

    def _rebuild(self, node, path, built):
        if node in built:
            posix.link(built[node], path)
        elif stat.S_ISDIR(node.mode):
            posix.mkdir(path)
            for (folder, name), child in self._names.items():
                if folder is node and child:
                    self._rebuild(child, f"{path}/{name}", built)
        else:
            with open(path, "wb") as file:
                file.write(node.texts[0])
        posix.chmod(path, stat.S_IMODE(node.mode))
        built[node], self._nodes[posix.stat(path).st_ino] = path, node


def _remove_tree(folder):
    """`shutil.rmtree` would go through the seam."""
    for entry in list(posix.scandir(folder)):
        (_remove_tree if entry.is_dir() else posix.unlink)(entry.path)
    posix.rmdir(folder)


def _surviving(texts, random):
    index = random.randrange(len(texts))
    text, before = texts[index], texts[max(index - 1, 0)]
    if text != before and text.startswith(before) and random.random() < 0.3:
        return text[: (len(before) + len(text)) // 2]
    return text
