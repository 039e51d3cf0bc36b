"""Makes a command's change in one commit or, if it is too large an undo, in several."""

from dataclasses import replace
from hashlib import sha256

from ...store.base.errors import GateError, TooMany, preview_changed
from ...store.base.records import Actor
from ...store.base.requests import Committed, Request, Revert
from ...store.base.signing import letters
from ...store.workspace import Workspace
from .common import DIFF_CHARS


class InParts:
    def __init__(self, workspace: Workspace, request: Request, actor: Actor) -> None:
        self._workspace, self._request, self._actor = workspace, request, actor
        self.commits: list[int] = []
        """These have landed."""

    def preview(self) -> Committed:
        try:
            return self._preview(self._request)
        except TooMany as error:
            return _joined([self._preview_part(part) for part in self._parts(error)])

    def commit(self, token: str | None) -> Committed:
        try:
            return self._land(self._request, token)
        except TooMany as error:
            parts = self._parts(error)
        # A clash in any part stops all of them.
        previews = [replace(self._preview_part(part), changes=[]) for part in parts]
        if token not in (None, _joined(previews).token):
            raise preview_changed()
        tokens = [token and each.token for each in previews]
        return _joined(list(map(self._land, parts, tokens)))

    def _parts(self, error: TooMany) -> list[Revert]:
        assert isinstance(self._request, Revert)
        last = error.parts[-1]
        return [self._request._replace(part=part, more_parts=part != last) for part in error.parts]

    def _preview(self, request: Request) -> Committed:
        return self._workspace.commit(request, self._actor, preview_chars=DIFF_CHARS)

    def _preview_part(self, part: Revert) -> Committed:
        try:
            return self._preview(part)
        except TooMany:  # It moves a folder back, which the parts before it will have emptied.
            return Committed([], nothing_landed=True)

    def _land(self, part: Request, token: str | None) -> Committed:
        try:
            result = self._workspace.commit(part, self._actor, confirm=token)
        except GateError as error:
            if not self.commits:
                raise
            done = f"A part was undone, up to commit {self.commits[-1]}, but not the rest:"
            message = f"{done} {error.message}"
            raise GateError(error.code, message, commits=self.commits, **error.fields) from None
        self.commits += filter(None, [result.commit])
        return result


def _joined(results: list[Committed]) -> Committed:
    tokens = "".join(each.token for each in results)
    claims = {claim["path"]: claim for each in results for claim in each.claims}
    return Committed(
        [file for each in results for file in each.files],
        max(filter(None, (each.commit for each in results)), default=None),
        nothing_landed=all(each.nothing_landed for each in results),
        changes=[change for each in results for change in each.changes],
        token=tokens and letters(sha256(tokens.encode()).digest()),
        left=sorted({left for each in results for left in each.left}),
        claims=list(claims.values()),
    )
