"""Lets a long job report its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes the name of a stage, how much of it is done, and how much there is."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""
