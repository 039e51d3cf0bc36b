"""How often, and how patiently, a client tries again."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from .errors import InvalidArguments

MOST_CLAIM_SECONDS = 3600
# Workers that seed the global generator alike would otherwise retry in step.
_random = random.SystemRandom()


@dataclass(frozen=True, slots=True, kw_only=True)
class Retry:
    attempts: int = 10
    """The most times that `update` reads and writes."""
    sends: int = 6
    """The most times that a call is sent when the store is busy or the answer is lost."""
    wait_initial: float = 0.05
    wait_max: float = 2.0
    claim_after: int | None = 2
    """The losses after which `update` queues for a claim. None: only behind another's claim."""
    claim_wait: float = 120.0
    """The longest that it queues, in seconds."""

    def __post_init__(self) -> None:
        if min(self.attempts, self.sends) < 1:
            raise InvalidArguments("`attempts` and `sends` are at least 1.")
        if min(self.wait_initial, self.wait_max, self.claim_wait, self.claim_after or 0) < 0:
            raise InvalidArguments("A wait or `claim_after` cannot be negative.")
        if self.claim_wait > MOST_CLAIM_SECONDS:
            raise InvalidArguments(f"`claim_wait` is at most {MOST_CLAIM_SECONDS} seconds.")

    def pauses(self) -> Iterator[float]:
        """Seconds that double up to `wait_max`, each cut by up to half at random."""
        longest = self.wait_initial
        while True:
            longest = min(longest, self.wait_max)
            yield _random.uniform(longest / 2, longest)
            longest *= 2
