"""Holds the files as a request leaves them, change by change, and turns them into a plan."""

from dataclasses import dataclass, field

from ..base.digest import BLOCK, digest_after, extend_digest
from ..base.errors import GateError
from ..base.limits import MAX_FILE_BYTES
from ..base.paths import is_secret, is_temporary, parent, within
from ..base.records import Actor, Effect, Plan, State
from ..base.requests import Committed, Written
from ..base.secret_files import HEADER_BYTES
from ..base.signing import PARTIAL, WHOLE, Receipt
from ..db.tables import blobs, versions
from ..text.binary import SAMPLE_BYTES
from ..text.diff import Block, trim_bytes
from ..view import View

_NOTABLE_BYTES = 2000


@dataclass(slots=True, eq=False)
class StagedFile:
    """Holds one file's planned bytes and path. It keeps its identity when it moves."""

    state: State
    """This is the file as it was before the request."""
    path: str
    exists: bool
    data: bytes | None = None
    """While this is None, the file holds the state's bytes followed by `added`."""
    added: bytes = b""
    actions: list[str] = field(default_factory=list[str])
    """These are the actions of the changes made to it so far."""
    known: Receipt = PARTIAL
    """This says what the caller knows of it, and so what its new version may allow."""
    merged: bool = False
    diff: str | None = None
    replacements: list[int] | None = None
    new_matches: int | None = None
    both_added: list[list[str]] | None = None
    syntax_error_line: int | None = None
    number: int | None = None
    """A copy from another workspace takes this number, and not the next one."""
    _compared: tuple[bytes, bytes, Block] | None = None

    def read(self) -> bytes | None:
        if not self.exists:
            return None
        if self.data is not None:
            return self.data
        return self.state.read(0, self.state.size) + self.added

    def ends(self, length: int) -> tuple[bytes, bytes]:
        """Return the first bytes and the last `length`, without reading those between."""
        if self.exists and self.data is None and self.state.size > length:
            last = self.state.read(self.state.size - length, length) + self.added
            return self.state.read(0, SAMPLE_BYTES), last[-length:]
        data = self.read() or b""
        return data[:SAMPLE_BYTES], data[-length:]

    def compare(self, old: bytes, new: bytes) -> Block:
        """Return where two of its texts differ, which the guards, the hash and the history ask."""
        last = self._compared
        if not (last and last[0] is old and last[1] is new):
            last = self._compared = old, new, trim_bytes(old, new)
        return last[2]

    def is_unread(self) -> bool:
        """Tell whether the file keeps its bytes, which are too many to have been loaded."""
        return self.exists and self.data is None and not self.added and self.state.data is None

    def is_secret(self) -> bool:
        if self.data is not None:
            return is_secret(self.path, self.data)
        return is_secret(self.path, self.state.read(0, HEADER_BYTES) + self.added[:HEADER_BYTES])

    def put(self, data: bytes | None) -> None:
        self.exists, self.data, self.added = data is not None, data, b""
        self._compared = None

    def reset(self) -> None:
        """Drop the changes to a file that has not moved."""
        self.put(None)
        self.exists, self.actions = self.state.kind == "file", []

    def drops_secret(self) -> bool:
        """Tell whether a secret's text would be gone, of which the history has no copy."""
        state = self.state
        if state.kind != "file" or (self.exists and self.data is None) or not state.is_secret():
            return False
        return self.data != state.read(0, state.size)

    def let_go(self) -> None:
        self.data = self._compared = None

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
        self.files: dict[str, StagedFile] = {}
        self._folders: list[Written] = []

    def file(self, path: str) -> StagedFile:
        """Return the file that the changes so far leave at a path. It need not exist."""
        if path not in self.files:
            state = self.view.state(path)
            if state.kind == "folder":
                raise self.view.missing(state)
            if state.size > MAX_FILE_BYTES:
                raise self._too_large(path)
            self.files[path] = StagedFile(state, path, state.kind == "file")
        return self.files[path]

    def put_numbered(self, state: State, data: bytes | None, number: int) -> None:
        """Stage a copy from another workspace. It is a version even if no byte changes."""
        staged = self.file(state.path) if data is not None else StagedFile(state, state.path, False)
        staged.put(data)
        staged.actions.append("write" if staged.exists else "delete")
        staged.number = number
        self.files[state.path] = staged

    def is_taken(self, path: str) -> bool:
        if path in self.files and self.files[path].exists:
            return True
        there = self.view.state(path, lazy=True).kind
        if there == "folder" or (there == "file" and path not in self.files):
            return True
        return any(within(each, path) for each in self._filled())

    def lift(self, staged: StagedFile) -> None:
        """Take a file off its path, to `place` it on another."""
        left = State(staged.path, "absent", self.view.state(staged.path).head)
        self.files[staged.path] = StagedFile(left, staged.path, exists=False, actions=["move"])

    def place(self, staged: StagedFile, destination: str) -> None:
        assert not (destination in self.files and self.files[destination].exists)
        self.files[destination], staged.path = staged, destination
        if staged.known.anchor:
            staged.known = PARTIAL
        staged.actions.append("move")

    def move(self, staged: StagedFile, destination: str) -> None:
        self.lift(staged)
        self.place(staged, destination)

    def make_folder(self, path: str) -> None:
        if self.view.state(path).kind != "folder":
            if self.view.state(path).kind == "file" or self.file(path).exists:
                raise GateError("invalid_arguments", f"{self._show(path)} exists, as a file.")
            if path not in self.plan.made_folders:
                self.plan.made_folders.append(path)
        self._folders.append(Written(path, "mkdir"))

    def left_in(self, folder: str) -> str | None:
        """Return a path that would still be in a folder, if there is one."""
        for path, _ in self.view.walk(folder, temporary=True):
            if path not in self.files and path not in self.plan.removed_folders:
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
        """Move a folder in one rename, or file by file if other changes are inside either end."""
        access = self.view.access
        self._check_not_a_root(source)
        if within(destination, source):
            raise GateError("invalid_arguments", "A folder cannot move into itself.")
        # The heads come first, so that a file which the walk misses makes the plan lose its race.
        with self.view.backend.tables() as sql:
            leaving = versions.heads_in(sql, source)
        inner = list(self.view.walk(source))
        for path, _ in inner:
            # A move must not bring an excluded file into view, or take one away.
            if not access.allows(path) or not access.allows(destination + path[len(source) :]):
                raise GateError(
                    "not_allowed", f"{self._show(source)} holds files that are out of your reach."
                )
        # A repository moves whole, so its own folder stays what it was.
        names = [path[len(source) :] for path, _ in inner if "/.git/" not in path + "/"]
        self.view.check_unprotected([end + name for end in (source, destination) for name in names])
        self._folders.append(Written(destination, "move", moved_from=source))
        if not file_by_file:
            self._carry(source, destination, leaving)
            return
        if any(child.kind in ("link", "other") or child.name == ".git" for _, child in inner):
            raise GateError(
                "invalid_arguments",
                f"{self._show(source)} holds links or a .git folder. Move it in a commit of "
                "its own.",
            )
        files = {path for path, child in inner if child.kind == "file"}
        ends = files | {destination + path[len(source) :] for path in files}
        self.view.load(sorted(ends), files)
        for path in sorted(files | {each for each in self.files if within(each, source)}):
            if self.file(path).exists:
                self.move(self.file(path), destination + path[len(source) :])
        folders = [source, *(path for path, child in inner if child.kind == "folder")]
        made = {destination + path[len(source) :]: path for path in folders}
        self.plan.made_folders += made
        self.plan.made_from |= made
        self.plan.removed_folders += reversed(folders)

    def finish(self, *, drop_unchanged: bool = False) -> Committed:
        """Complete the plan, and say what it does.

        A write of the same bytes is a new version, unless `drop_unchanged`.
        """
        self.view.load(list(self.files))
        self._check_nesting()
        moves = {c.state.path: path for path, c in self.files.items() if self._source(c)}
        results: list[Written] = []
        for path, staged in self.files.items():
            before = self.view.state(path)
            effect = self._effect(staged, before, moves.get(path)) if staged.action else None
            idle = (
                effect
                and effect.digest == before.digest
                and not (effect.source or effect.departure)
            )
            if effect is None or (
                idle and not staged.number and (drop_unchanged or not staged.exists)
            ):
                self.plan.unchanged.append(before)
                effect = None
            else:
                self.view.access.check_writable(path)
                if not before.writable and not (idle and staged.number):
                    raise GateError("not_allowed", f"{self._show(path)} is a read-only file.")
                self.plan.effects.append(effect)
            if staged.action and (staged.exists or staged.action != "move"):
                results.append(self._result(staged, before, effect))
        self.view.check_unprotected(written := self.plan.written_paths())
        return Committed(results + self._folders, nothing_landed=not written)

    def known_whole(self) -> set[str]:
        """Return the paths whose planned text the caller knows in full."""
        return {p for p, staged in self.files.items() if staged.known.scope in ("whole", "merged")}

    def cache_texts(self) -> None:
        """Keep the texts that have landed at hand, since the next change starts from them."""
        for effect in self.plan.effects:
            if effect.digest and effect.data is not None and effect.text:
                self.view.backend.blobs.remember(effect.digest, effect.data)

    def pack(self) -> None:
        """Compress the new texts for the history, now, since no lock is held yet."""
        for effect in self.plan.effects:
            old = effect.source or effect.before
            if effect.digest != old.digest and (effect.digest or not effect.other):
                self.view.keep_text(old)  # It may have come lazily, and an undo needs it.
        new: list[tuple[Effect, State]] = []
        for effect in self.plan.effects:
            old = effect.source or effect.before
            if effect.carried or not effect.digest or is_secret(effect.before.path, effect.data):
                continue
            if effect.digest == old.digest and (old.blob or effect.source):
                effect.text = old.blob  # A move adds no text to the history.
                continue
            if old.blob and effect.added:
                with self.view.backend.tables() as sql:
                    effect.text = blobs.pack_append(sql, old.blob, effect.added)
            if not effect.text:
                new.append((effect, old))
        bases = self.view.bases([old.blob for _, old in new if old.blob])
        for effect, old in new:
            data = effect.data
            if data is None:
                data = old.read(0, old.size) + (effect.added or b"")
            compare = self.files[effect.before.path].compare
            effect.text = blobs.pack(data, bases.get(old.blob or 0), old.data, compare)

    def _effect(self, staged: StagedFile, before: State, moved_to: str | None) -> Effect:
        if not staged.exists:
            action = "move" if moved_to else "delete" if staged.action == "move" else staged.action
            return Effect(before, action, staged.number or before.number + 1, other=moved_to)
        source = self._source(staged)
        departs = before.kind == "file" and staged.state is not before
        number = staged.number or max(before.number + departs, source.number if source else 0) + 1
        effect = Effect(before, staged.action, number, source=source, other=source and source.path)
        if departs:
            effect.departure = ("move" if moved_to else "delete", moved_to)
        # Recovery finds an append's bytes in the history, which has none of a secret's.
        if staged.data is None and staged.added and not source and not staged.is_secret():
            effect.size, effect.added = before.size + len(staged.added), staged.added
            last_block = before.read(before.size - before.size % BLOCK, before.size % BLOCK)
            effect.digest = extend_digest(before.digest or b"", last_block, staged.added)
        elif source and staged.data is None and not staged.added:
            effect.size, effect.digest = source.size, source.digest
        else:
            effect.data = staged.read() or b""
            effect.size = len(effect.data)
        if effect.size > MAX_FILE_BYTES:
            raise self._too_large(staged.path)
        if not effect.digest:
            data = effect.data or b""
            same = staged.compare(before.data or b"", data).old_start
            effect.digest = digest_after(data, before.digest, same, self.view.backend.caches)
        return effect

    def _result(self, staged: StagedFile, before: State, effect: Effect | None) -> Written:
        number, digest = (
            (effect.number, effect.digest) if effect else (before.number, before.digest)
        )
        known = (staged.known if digest else WHOLE)._replace(number=number)
        version = self.view.signer.version(staged.path, digest, known)
        source = self._source(staged)
        shrank = (
            effect
            and effect.digest
            and staged.action == "write"
            and before.size > _NOTABLE_BYTES + 4 * effect.size
        )
        return Written(
            staged.path,
            staged.action,
            version,
            number,
            merged=staged.merged,
            diff=staged.diff,
            replacements=staged.replacements,
            new_matches=staged.new_matches,
            both_added=staged.both_added or None,
            syntax_error_line=staged.syntax_error_line,
            moved_from=source and source.path,
            partial=known.scope == "partial",
            shrank_from=before.size if shrank else None,
        )

    def _filled(self) -> list[str]:
        """Return the staged files that will exist, and the new folders."""
        files = [path for path, staged in self.files.items() if staged.exists]
        return [*files, *self.plan.made_folders, *(to for _, to in self.plan.moved_folders)]

    def _carry(self, source: str, destination: str, leaving: versions.Heads) -> None:
        with self.view.backend.tables() as sql:
            waiting = versions.heads_in(sql, destination)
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
        files = {path for path, staged in self.files.items() if staged.exists}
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
    def _source(staged: StagedFile) -> State | None:
        moved = staged.exists and staged.state.kind == "file" and staged.state.path != staged.path
        return staged.state if moved else None
