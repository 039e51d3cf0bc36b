"""Counts how often the rules for `suspect_write` would hold a change that people committed."""

from collections import Counter
from collections.abc import Iterator

from casgate.store.commit.suspect import doubts
from casgate.store.text.encoding import as_text

from . import harness
from .repositories import NAMES, Repository

_KINDS = ("placeholder", "syntax", "binary")


def writes(repository: Repository) -> Iterator[tuple[str, str, bytes, bytes]]:
    """Yield each change to an existing file, outside merges, whose new bytes are text."""
    changes = repository.changes()
    blobs = repository.blobs([name for change in changes for name in change[:2]])
    for (_, blob, path), old, new in zip(changes, blobs, blobs, strict=False):
        if old is not None and new is not None and as_text(new) is not None:
            yield path, blob, old, new


def main() -> None:
    total, held = Counter[str](), list[str]()

    def row(name: str, counts: Counter[str]) -> list[object]:
        rate = 1000 * sum(counts[kind] for kind in _KINDS) / counts["writes"]
        cells = [f"{counts[key]:,}" for key in ("writes", *_KINDS)]
        return [name, *cells, f"{rate:.2f}"]

    def rows() -> Iterator[list[object]]:
        for name in NAMES:
            counts = Counter[str]()
            for path, blob, old, new in writes(Repository(name)):
                counts["writes"] += 1
                if found := doubts(path, old, new):
                    counts[found[0].kind] += 1
                    held.append(f"{name} {path} (blob {blob[:10]}): {found[0].reason}")
            total.update(counts)
            yield row(name, counts)
        yield row("all", total)

    header = ("repository", "writes", *(f"held: {kind}" for kind in _KINDS), "per 1,000")
    harness.table("Real commits as writes. The target is under 1 in 1,000.", header, rows())
    print("\nThe writes that were held:\n", *(f"- {each}" for each in held), sep="\n")
