"""How long work tells of its advance."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Takes the name of a stage, how much of it is done, and how much there is."""


def silent(stage: str, done: int, total: int) -> None:
    pass
