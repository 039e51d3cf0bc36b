"""Says how often, and how patiently, a client tries again."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from .errors import InvalidArguments

MAX_CLAIM_SECONDS = 3600
# Workers that seed the global generator alike would otherwise retry in step.
_random = random.SystemRandom()


@dataclass(frozen=True, slots=True, kw_only=True)
class Retry:
    attempts: int = 10
    """`update` reads and writes at most this many times."""
    sends: int = 6
    """A call is sent at most this many times when the store is busy or the answer is lost."""
    wait_initial: float = 0.05
    wait_max: float = 2.0
    claim_after: int | None = 2
    """`update` queues for a claim after this many losses. With None, only behind another claim."""
    claim_wait: float = 120.0
    """It queues for at most this many seconds."""

    def __post_init__(self) -> None:
        if min(self.attempts, self.sends) < 1:
            raise InvalidArguments("`attempts` and `sends` are at least 1.")
        if min(self.wait_initial, self.wait_max, self.claim_wait, self.claim_after or 0) < 0:
            raise InvalidArguments("A wait or `claim_after` cannot be negative.")
        if self.claim_wait > MAX_CLAIM_SECONDS:
            raise InvalidArguments(f"`claim_wait` is at most {MAX_CLAIM_SECONDS} seconds.")

    def pauses(self) -> Iterator[float]:
        """Yield seconds that double up to `wait_max`, each cut by up to half at random."""
        longest = self.wait_initial
        while True:
            longest = min(longest, self.wait_max)
            yield _random.uniform(longest / 2, longest)
            longest *= 2
