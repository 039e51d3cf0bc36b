"""Refuses a shell command that would take or wipe others' uncommitted work, or what has no copy."""

from collections.abc import Collection, Sequence
from itertools import takewhile

from .. import conversations
from ..access import Access
from ..base.errors import GateError
from ..base.git import Repository, repository_of
from ..base.names import author, conversation_of
from ..base.paths import join, overlap, parent, within
from ..commit.refusals import Refusal
from ..db.tables import audit, claims
from ..git.work import Work
from ..knowledge.branch import switched_by_others
from ..knowledge.memory import Memory
from ..working_copy.backend import LocalBackend
from ..working_copy.keeping import GitIgnores
from ..working_copy.scan_batch import ScanBatch
from . import copying
from .git_actions import IGNORED, Action, actions_in
from .git_advice import Advice, files_in, names_in, sparing
from .git_forecast import Forecast, Reached
from .running import Running

_MARK = "# casgate: include others"
_WIPES = ("wipe", "remove")
_HARMLESS = ("unstage", "unstash", "drop")
_HARMS = {"remove": "wipe", "switch": "switch the branch under"}
_HISTORY = ("objects", "refs")
_MOST_NOTED = 100


def check(access: Access, memory: Memory, running: Running, aliases: Collection[str]) -> None:
    """Raise a `Refusal`, or else note in `running` whose work the command would wipe."""
    call = running.call
    actions = actions_in(running.steps, call.folder)
    is_marked = (call.command or "").rstrip().endswith(_MARK)
    own = {conversation_of(running.agent), *aliases}
    for repository in dict.fromkeys(each.repository for each in actions):
        if not access.serves(repository.top):
            continue
        inside = [each for each in actions if each.repository == repository]
        if not is_marked:
            _check_history(inside)
        try:
            _Check(access, running, repository, own).run(inside, is_marked)
        except Refusal:
            raise
        except GateError:
            pass  # Where git fails, the command's own git will say why.
        if not is_marked:
            _check_branch(memory, inside)


class _Check:
    def __init__(
        self, access: Access, running: Running, repository: Repository, own: set[str]
    ) -> None:
        self._access, self._running, self._repository, self._own = access, running, repository, own
        started = [each.started for each in conversations.named(access.backend, running.agent)]
        with access.backend.tables() as sql:
            # An agent without hooks is no conversation, but its writes show that it is at work.
            writers = audit.tool_users(sql, started[0]) if started else []
            held = (c for c in claims.live(sql) if c.granted and overlap(c.path, repository.top))
            self._claims = [each for each in held if conversation_of(each.holder) not in own]
        overlapping = conversations.overlapping(access.backend, running.agent)
        names = [*(c.name for c in overlapping), *(c.holder for c in self._claims), *writers]
        self._others = set(map(conversation_of, names)) - own

    def run(self, actions: Sequence[Action], is_marked: bool) -> None:
        may_refuse = self._others and not is_marked
        if not is_marked:
            self._check_drops(actions)
        harmful = [each.effect for each in actions if each.effect not in _HARMLESS]
        taking_ignored = [each for each in actions if each.states >= IGNORED]
        if not (taking_ignored or any(may_refuse or each in _WIPES for each in harmful)):
            return
        forecast = Forecast(self._repository, actions)
        reached = [each for each in forecast.follow() if each.action.effect not in _HARMLESS]
        owners = self._owners([path for each in reached for path in each.paths])
        wipes = [each for each in reached if each.action.effect in _WIPES]
        if may_refuse:
            self._check_others(forecast, reached, owners)
            self._check_claims(forecast, reached)
        ignored = [Reached(each, forecast.ignored_in(each)) for each in taking_ignored]
        if not is_marked:
            self._check_kept(forecast, [*wipes, *ignored])
        self._note_hashes(self._unkept({path for each in ignored for path in each.paths}))
        # What an aborted merge takes away was brought by git.
        wiped = [] if forecast.has_conflicts else [p for each in wipes for p in each.paths]
        for path in set(wiped).difference(self._unkept(wiped)):
            if others := owners.get(path, set()) - self._own:
                self._running.wiped[path] = others

    def _unkept(self, paths: Collection[str]) -> list[str]:
        return copying.unkept(self._access, self._repository.top, sorted(paths)) if paths else []

    def _owners(self, places: list[str]) -> dict[str, set[str]]:
        owners = Work(self._access).owners(places)
        return {path: {conversation_of(o.name) for o in each} for path, each in owners.items()}

    def _check_others(
        self, forecast: Forecast, reached: list[Reached], owners: dict[str, set[str]]
    ) -> None:
        for index, (action, paths) in enumerate(reached):
            theirs = {path: owners.get(path, set()) & self._others for path in sorted(paths)}
            if any(theirs.values()):
                name = conversation_of(self._running.agent)
                # The advice needs to know all of the agent's own work.
                everywhere = self._owners([self._repository.top])
                advice = Advice(self._access, forecast, name, self._own, everywhere)
                raise _refusal(
                    f"This would {_HARMS.get(action.effect, action.effect)} uncommitted work by "
                    f"{names_in(self._access, theirs)}. {advice.instead(reached, index)}\n"
                    "If the user asked for theirs too"
                )

    def _check_claims(self, forecast: Forecast, reached: list[Reached]) -> None:
        for action, paths in reached if self._claims else ():
            if action.effect not in ("stage", "commit"):
                changed = forecast.rewritten(action)
                changed.update(() if action.effect == "switch" else paths)
                for claim in claims.touching(self._claims, changed):
                    files = [each for each in sorted(changed) if overlap(each, claim.path)]
                    names = files_in(self._access, files or [claim.path])
                    raise _refusal(
                        f"This would change what {author(claim.holder)} has claimed ({names}). "
                        "Leave that out, or wait for the claim to end.\nIf the user asked for it"
                    )

    def _check_kept(self, forecast: Forecast, wipes: list[Reached]) -> None:
        named = {path for action, _ in wipes for path in action.named}
        if lost := self._unkept({path for _, paths in wipes for path in paths - named}):
            action = next(action for action, paths in wipes if not paths.isdisjoint(lost))
            raise _refusal(
                "This would wipe out files of which neither git nor casgate has a copy: "
                f"{files_in(self._access, lost)}. {sparing(forecast, action, lost)}\n"
                "If you made them yourself, or the user asked for them to go"
            )

    def _check_drops(self, actions: Sequence[Action]) -> None:
        """A stash holds the only copy of a secret, since the history keeps none."""
        earlier = list(takewhile(lambda each: each.effect != "unstash", actions))
        for index, action in enumerate(earlier):
            if action.effect == "drop":
                forecast = Forecast(self._repository, earlier[:index])
                new = [
                    paths for each, paths in forecast.follow() if each.effect == "stash" and paths
                ]
                lost = self._unkept({path for paths in new for path in paths})
                if not (new and action.revision):
                    lost += forecast.secrets_in(action.revision)
                if lost:
                    raise _refusal(
                        f"This would drop the only copy of: {files_in(self._access, lost)}. Use "
                        "`git stash pop`, which brings them back.\nIf the user asked for them to go"
                    )

    def _note_hashes(self, paths: list[str]) -> None:
        """Let the scans follow files that are about to go for good, so that an undo names them."""
        access, backend = self._access, self._access.backend
        if paths and isinstance(backend, LocalBackend):
            ignores = GitIgnores(access.serves, backend.caches)
            batch = ScanBatch(backend.database, backend.blobs, ignores, backend.is_alive)
            for path in filter(access.allows, paths[:_MOST_NOTED]):
                batch.examine(path, None)
            batch.record()


def _check_history(actions: Sequence[Action]) -> None:
    for action in actions:
        top, _, common_dir, *_ = action.repository
        for name in action.names if action.effect == "remove" else ():
            # A clone inside a project is mostly a scratch one, and may go with its folder.
            if name == top and repository_of(parent(top)):
                continue
            if any(within(join(common_dir, each), name) for each in _HISTORY):
                raise _refusal(
                    "This would remove .git, with every commit that is not pushed, and casgate "
                    "could not undo that.\nIf the user asked for it"
                )


def _check_branch(memory: Memory, actions: Sequence[Action]) -> None:
    first = next((each for each in actions if each.effect in ("commit", "switch")), None)
    commit = first if first and first.effect == "commit" else None
    if news := commit and switched_by_others(memory, commit.repository):
        raise Refusal(
            "conflict",
            f"Somebody else has switched the branch {news}. If your commit belongs there, run the "
            "command again.",
            reason="not_run",
        )


def _refusal(text: str) -> Refusal:
    return Refusal("conflict", f"{text}, end the command with: {_MARK}", reason="not_run")
