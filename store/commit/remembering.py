"""Notes in an agent's memory what its request changed, or what its refusal showed it."""

from collections.abc import Iterable

from ..agents.memory import Memory
from .staging import Staging
from .stale import Stale


def note_changes(memory: Memory, staging: Staging) -> None:
    plan = staging.plan
    # These are looked up first, since a move's first half makes the memory forget its source.
    carried = {
        effect.before.path: sight
        for effect in plan.effects
        if effect.source
        and (sight := memory.sight(effect.source.path))
        and sight.is_exactly(effect.source.digest)
    }
    for effect in plan.effects:
        path, before = effect.before.path, effect.before.digest
        if effect.carried and path not in carried and not memory.sight(path):
            continue
        staged = staging.files.get(path)
        whole = bool(staged and staged.known.scope in ("whole", "merged") and not plan.lands)
        whole = whole or (path in carried and carried[path].whole)
        memory.wrote(path, effect.number, effect.digest, before, whole=whole)
        if effect.digest and not whole and (plan.lands or effect.action not in ("edit", "append")):
            memory.saw_less(path)


def note_refusal(memory: Memory, refused: Iterable[Stale]) -> None:
    for stale in refused:
        if stale.shown and not stale.moved_to:
            memory.saw_changes(stale.state.path, stale.state.number, stale.state.digest)
