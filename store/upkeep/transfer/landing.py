"""Brings the target's files up to the source's, where that loses nothing."""

from ...backend import Backend
from ...base.errors import GateError
from ...base.paths import is_secret, parent
from ...base.progress import Progress
from ...base.records import Actor, Effect, Entry, Plan, State
from ...base.retry import retrying
from ...tables import blobs, claims, versions
from ...tables.tallies import TRANSFER
from .inventory import Inventory, batches
from .report import Report

"""Marks the commits whose versions only stand in for the source's."""

_ABOUT_ONE_PATH = ("not_allowed", "invalid_arguments", "too_large")


class _Left(Exception):
    """Why a file stays as it is."""

    def __init__(self, reason: str, *, blocked: bool = True) -> None:
        self.reason, self.blocked = reason, blocked


def land(
    source: Backend,
    target: Backend,
    inventory: Inventory,
    agent: str,
    report: Report,
    progress: Progress,
) -> None:
    landing = _Landing(source, target, inventory, Actor(agent, TRANSFER), report)
    heads = sorted((rows[-1] for rows in inventory.histories.values()), key=lambda head: head.path)
    filled = {parent(head.path) for head in heads if head.digest}.union(
        map(parent, inventory.folders)
    )
    done = 0
    # Removals go first, since a folder may have taken a file's name.
    for removals in (True, False):
        chosen = (head for head in heads if (head.digest is None) == removals)
        for batch in batches(chosen, lambda head: head.size):
            landing.files(batch)
            progress("Copying files", done := done + len(batch), len(heads))
    for folder in inventory.folders:
        if folder not in filled:
            landing.empty_folder(folder)


class _Landing:
    def __init__(
        self, source: Backend, target: Backend, inventory: Inventory, actor: Actor, report: Report
    ) -> None:
        self._source, self._target = source, target
        self._inventory, self._actor, self._report = inventory, actor, report

    def files(self, heads: list[Entry]) -> None:
        try:
            retrying(lambda: self._commit(heads))
        except GateError as error:
            # Two names that the target takes for one keep racing each other, and end as `busy`.
            if len(heads) > 1 and error.code in (*_ABOUT_ONE_PATH, "busy"):
                for head in heads:
                    self.files([head])
            else:
                self._give_up(heads[0].path, error)

    def empty_folder(self, folder: str) -> None:
        path = self._inventory.targets[folder]

        def make() -> None:
            state = self._target.snapshot([path], lazy=[path])[path]
            if state.kind == "file":
                self._report.skip(folder, "a file is in the way", blocked=True)
            elif state.kind == "absent":
                self._check_claims(path)
                self._target.apply(Plan(self._actor, [], [state], [path]), lambda: None)

        try:
            retrying(make)
        except _Left as left:
            self._report.skip(folder, left.reason, blocked=True)
        except GateError as error:
            self._give_up(folder, error)

    def _give_up(self, path: str, error: GateError) -> None:
        if error.code not in _ABOUT_ONE_PATH:
            raise error
        self._report.skip(path, error.message.rstrip("."), blocked=True)

    def _commit(self, heads: list[Entry]) -> None:
        places = [self._inventory.targets[head.path] for head in heads]
        states = self._target.snapshot(places)
        plan = Plan(self._actor)
        left: dict[str, _Left] = {}
        same = 0
        for head, place in zip(heads, places, strict=True):
            try:
                if self._is_behind(states[place], head):
                    plan.effects.append(self._effect(states[place], head))
                same += bool(head.digest) and head.digest == states[place].digest
            except _Left as why:
                left[head.path] = why
        if plan.effects:
            self._target.apply(plan, lambda: None)
        changed = [each for each in plan.effects if each.digest != each.before.digest]
        self._report.copied += sum(each.digest is not None for each in changed)
        self._report.removed += sum(each.digest is None for each in changed)
        self._report.unchanged += same
        for path, why in left.items():
            self._report.skip(path, why.reason, blocked=why.blocked)

    def _is_behind(self, state: State, head: Entry) -> bool:
        """Whether the target's file is an earlier version of the source's, or was never there."""
        if state.kind == "folder" and head.digest:
            raise _Left("a folder is in the way")
        earlier = self._inventory.histories[head.path][:-1]
        if (state.head is None and state.kind != "file") or any(
            (each.number, each.digest) == (state.number, state.digest) for each in earlier
        ):
            return True
        if state.digest == head.digest:
            return False
        with self._target.tables() as sql:
            same = versions.at(sql, state.path, head.number)
        if same and same.digest == head.digest:
            raise _Left("changed since it was copied", blocked=False)
        raise _Left("the two differ, and neither comes from the other")

    def _effect(self, state: State, head: Entry) -> Effect:
        if not state.writable and state.digest != head.digest:
            raise _Left("a read-only file is in the way")
        self._check_claims(state.path)
        if not head.digest:
            return Effect(state, "delete", head.number)
        data = self._bytes_of(head)
        effect = Effect(state, "write", head.number, head.size, head.digest, data)
        if not is_secret(state.path):
            with self._target.tables() as sql:
                effect.text = blobs.pack(sql, data, state.head and state.head.blob, state.data)
        return effect

    def _check_claims(self, path: str) -> None:
        with self._target.tables() as sql:
            if claim := claims.blocking(sql, [path], self._actor.agent):
                raise _Left(f"claimed by {claim.holder}")

    def _bytes_of(self, head: Entry) -> bytes:
        with self._source.tables() as sql:
            data = self._source.blobs.text_of(sql, head)
        if data is not None:
            return data
        state = self._source.snapshot([head.path])[head.path]
        if state.digest != head.digest:
            raise _Left("it changed during the copy")
        return state.read(0, state.size)
