"""The files as a request leaves them, change by change, and the plan that this comes to."""

from dataclasses import dataclass, field

from ..base.digest import BLOCK, digest_of, extend_digest
from ..base.errors import GateError
from ..base.limits import MAX_FILE_BYTES
from ..base.paths import is_secret, is_temporary, parent, within
from ..base.records import Actor, Effect, Packed, Plan, State
from ..base.requests import Written
from ..base.signing import PARTIAL, WHOLE, Receipt
from ..tables import blobs, versions
from ..view import View

_NOTABLE_BYTES = 2000


@dataclass(slots=True, eq=False)
class StagedFile:
    """One file, which keeps its identity when it moves."""

    state: State
    """What it started as."""
    path: str
    exists: bool
    data: bytes | None = None
    """None while it is the state's bytes, and then `added`."""
    added: bytes = b""
    actions: list[str] = field(default_factory=list[str])
    """The changes made to it."""
    known: Receipt = PARTIAL
    """What the caller knows of it, and so what its new version may allow."""
    merged: bool = False
    diff: str | None = None
    replacements: list[int] | None = None

    def read(self) -> bytes | None:
        if not self.exists:
            return None
        if self.data is not None:
            return self.data
        return self.state.read(0, self.state.size) + self.added

    def ends(self, length: int) -> tuple[bytes, bytes]:
        """Its first three bytes and its last `length`, without reading what is between."""
        if self.exists and self.data is None and self.state.size > length:
            last = self.state.read(self.state.size - length, length) + self.added
            return self.state.read(0, 3), last[-length:]
        data = self.read() or b""
        return data[:3], data[-length:]

    def put(self, data: bytes | None) -> None:
        self.exists, self.data, self.added = data is not None, data, b""

    def append(self, data: bytes) -> None:
        if self.exists and self.data is None:
            self.added += data
        else:
            self.put((self.read() or b"") + data)

    @property
    def action(self) -> str:
        return self.actions[-1] if self.actions else ""


class Staging:
    def __init__(self, view: View, actor: Actor) -> None:
        self.view = view
        self.plan = Plan(actor)
        self.copies: dict[str, StagedFile] = {}
        self._folders: list[Written] = []

    def copy(self, path: str) -> StagedFile:
        """The file at a path by now, which need not exist."""
        if path not in self.copies:
            state = self.view.state(path)
            if state.kind == "folder":
                raise self.view.missing(state)
            if state.size > MAX_FILE_BYTES:
                raise self._too_large(path)
            self.copies[path] = StagedFile(state, path, state.kind == "file")
        return self.copies[path]

    def is_taken(self, path: str) -> bool:
        if path in self.copies and self.copies[path].exists:
            return True
        there = self.view.state(path, lazy=True).kind
        if there == "folder" or (there == "file" and path not in self.copies):
            return True
        return any(within(each, path) for each in self._filled())

    def lift(self, copy: StagedFile) -> None:
        """Take a file off its path, to `place` it on another."""
        left = State(copy.path, "absent", self.view.state(copy.path).head)
        self.copies[copy.path] = StagedFile(left, copy.path, exists=False, actions=["move"])

    def place(self, copy: StagedFile, destination: str) -> None:
        assert not (destination in self.copies and self.copies[destination].exists)
        self.copies[destination], copy.path = copy, destination
        if copy.known.anchor:
            copy.known = PARTIAL
        copy.actions.append("move")

    def move(self, copy: StagedFile, destination: str) -> None:
        self.lift(copy)
        self.place(copy, destination)

    def make_folder(self, path: str) -> None:
        if self.view.state(path).kind != "folder":
            if self.view.state(path).kind == "file" or self.copy(path).exists:
                raise GateError("invalid_arguments", f"{self._show(path)} exists, as a file.")
            if path not in self.plan.made_folders:
                self.plan.made_folders.append(path)
        self._folders.append(Written(path, "mkdir"))

    def left_in(self, folder: str) -> str | None:
        """Something that would still be in a folder."""
        for path, _ in self.view.walk(folder, temporary=True):
            if path not in self.copies and path not in self.plan.removed_folders:
                return path
        return next((path for path in self._filled() if within(path, folder)), None)

    def remove_folder(self, path: str) -> None:
        self._check_not_a_root(path)
        if left := self.left_in(path):
            shown = self.view.access.allows(left) or is_temporary(left)
            what = f" It holds {self._show(left)}." if shown else ""
            raise GateError("not_allowed", f"The folder {self._show(path)} is not empty.{what}")
        self.plan.removed_folders.append(path)
        self._folders.append(Written(path, "delete"))

    def move_folder(self, source: str, destination: str, *, file_by_file: bool) -> None:
        """One rename moves it all, unless other changes of the commit are inside either folder."""
        access = self.view.access
        self._check_not_a_root(source)
        if within(destination, source):
            raise GateError("invalid_arguments", "A folder cannot move into itself.")
        inner = list(self.view.walk(source))
        for path, _ in inner:
            # A move must not bring an excluded file into view, or take one away.
            if not access.allows(path) or not access.allows(destination + path[len(source) :]):
                raise GateError(
                    "not_allowed", f"{self._show(source)} holds files that are out of your reach."
                )
        self._folders.append(Written(destination, "move", moved_from=source))
        if not file_by_file:
            self._carry(source, destination)
            return
        if any(child.kind in ("link", "other") or child.name == ".git" for _, child in inner):
            raise GateError(
                "invalid_arguments",
                f"{self._show(source)} holds links or a .git folder. Move it in a commit of "
                "its own.",
            )
        files = {path for path, child in inner if child.kind == "file"}
        self.view.load(sorted(files))
        for path in sorted(files | {each for each in self.copies if within(each, source)}):
            if self.copy(path).exists:
                self.move(self.copy(path), destination + path[len(source) :])
        folders = [source, *(path for path, child in inner if child.kind == "folder")]
        self.plan.made_folders += [destination + path[len(source) :] for path in folders]
        self.plan.removed_folders += reversed(folders)

    def finish(self, *, drop_unchanged: bool = False) -> list[Written]:
        """Complete the plan, and say what it does.

        A write of the same bytes is a new version, unless `drop_unchanged`.
        """
        self._check_nesting()
        moves = {c.state.path: path for path, c in self.copies.items() if self._source(c)}
        results: list[Written] = []
        for path, copy in self.copies.items():
            before = self.view.state(path)
            effect = self._effect(copy, before, moves.get(path)) if copy.action else None
            idle = (
                effect
                and effect.digest == before.digest
                and not (effect.source or effect.departure)
            )
            if effect is None or (idle and (drop_unchanged or not copy.exists)):
                self.plan.unchanged.append(before)
                effect = None
            else:
                self.view.access.check_writable(path)
                if not before.writable:
                    raise GateError("not_allowed", f"{self._show(path)} is a read-only file.")
                self.plan.effects.append(effect)
            if copy.action and (copy.exists or copy.action != "move"):
                results.append(self._result(copy, before, effect))
        return results + self._folders

    def pack(self) -> None:
        """Compress the new texts for the history, now, since no lock is held yet."""
        with self.view.backend.tables() as sql:
            for effect in self.plan.effects:
                if effect.carried or not effect.digest or is_secret(effect.before.path):
                    continue
                old = effect.source or effect.before
                blob = old.head.blob if old.head else None
                text: int | Packed | None = None
                if blob and effect.digest == old.digest:
                    text = blob
                elif blob and effect.added:
                    text = blobs.pack_append(sql, blob, effect.added)
                if text is None:
                    data = effect.data
                    if data is None:
                        data = old.read(0, old.size) + (effect.added or b"")
                    text = blobs.pack(sql, data, blob, old.data)
                effect.text = text

    def _effect(self, copy: StagedFile, before: State, moved_to: str | None) -> Effect:
        if not copy.exists:
            action = "move" if moved_to else "delete" if copy.action == "move" else copy.action
            return Effect(before, action, before.number + 1, other=moved_to)
        source = self._source(copy)
        departs = before.kind == "file" and copy.state is not before
        number = max(before.number + departs, source.number if source else 0) + 1
        effect = Effect(before, copy.action, number, source=source, other=source and source.path)
        if departs:
            effect.departure = ("move" if moved_to else "delete", moved_to)
        # Recovery finds an append's bytes in the history, which has none of a secret's.
        if copy.data is None and copy.added and not source and not is_secret(copy.path):
            effect.size, effect.added = before.size + len(copy.added), copy.added
            last_block = before.read(before.size - before.size % BLOCK, before.size % BLOCK)
            effect.digest = extend_digest(before.digest or b"", last_block, copy.added)
        else:
            effect.data = copy.read() or b""
            effect.size = len(effect.data)
        if effect.size > MAX_FILE_BYTES:
            raise self._too_large(copy.path)
        effect.digest = effect.digest or digest_of(effect.data or b"")
        return effect

    def _result(self, copy: StagedFile, before: State, effect: Effect | None) -> Written:
        number, digest = (
            (effect.number, effect.digest) if effect else (before.number, before.digest)
        )
        known = (copy.known if digest else WHOLE)._replace(number=number)
        version = self.view.signer.version(copy.path, digest, known)
        source = self._source(copy)
        shrank = (
            effect
            and effect.digest
            and copy.action == "write"
            and before.size > _NOTABLE_BYTES + 4 * effect.size
        )
        return Written(
            copy.path,
            copy.action,
            version,
            number,
            merged=copy.merged,
            diff=copy.diff,
            replacements=copy.replacements,
            moved_from=source and source.path,
            partial=known.scope == "partial",
            shrank_from=before.size if shrank else None,
        )

    def _filled(self) -> list[str]:
        """The files that there will be, of those looked at, and the folders that are new."""
        files = [path for path, copy in self.copies.items() if copy.exists]
        return [*files, *self.plan.made_folders, *(to for _, to in self.plan.moved_folders)]

    def _carry(self, source: str, destination: str) -> None:
        backend = self.view.backend
        with backend.tables() as sql:
            leaving, waiting = versions.heads_in(sql, source), versions.heads_in(sql, destination)
        for path, (head, _) in leaving.items():
            if not head.digest:
                continue
            target = destination + path[len(source) :]
            old = State(path, "file", head, head.size, head.digest)
            free = State(target, "absent", waiting[target][0] if target in waiting else None)
            number = max(old.number, free.number) + 1
            text = None if is_secret(target) else head.blob
            self.plan.effects += (
                Effect(old, "move", old.number + 1, other=target, carried=True),
                Effect(
                    free, "move", number, old.size, old.digest, None, None, old, path, True, text
                ),
            )
        self.plan.moved_folders.append((source, destination))
        self.plan.unchanged += (self.view.state(source), self.view.state(destination))

    def _check_nesting(self) -> None:
        files = {path for path, copy in self.copies.items() if copy.exists}
        made = self._filled()
        if len(made) + len(self.plan.removed_folders) < 2:
            return
        for path in made:
            above = parent(path) if path in files and path not in self.plan.made_folders else path
            while above != parent(above):
                if above in files or above in self.plan.removed_folders:
                    raise GateError(
                        "invalid_arguments",
                        f"{self._show(path)} needs the folder {self._show(above)}, which this "
                        "commit removes or makes a file.",
                    )
                above = parent(above)

    def _check_not_a_root(self, folder: str) -> None:
        if any(within(root, folder) for root in self.view.access.roots):
            raise GateError("not_allowed", f"{self._show(folder)} is, or holds, a served folder.")

    def _too_large(self, path: str) -> GateError:
        return GateError(
            "too_large", f"{self._show(path)} is or would be over 64 MB, the limit for changes."
        )

    def _show(self, path: str) -> str:
        return self.view.access.show(path)

    @staticmethod
    def _source(copy: StagedFile) -> State | None:
        moved = copy.exists and copy.state.kind == "file" and copy.state.path != copy.path
        return copy.state if moved else None
