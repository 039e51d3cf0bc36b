"""Offers each agent's uncommitted work: as a list, as changes, and as a git commit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ..access import Access
from ..base.errors import GateError
from ..base.git import Repository, repository_of
from ..base.names import author, check_one, covers
from ..base.records import OUTSIDE, FileChange
from ..view import look
from .commit import check_idle, head_of, make_commit
from .shares import Entangled
from .working_tree import ChangedFile, changed_files, whole_history

Json = dict[str, Any]


class Work:
    """This is `Workspace.git`."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def top_of(self, path: str) -> str | None:
        """Return the top of the repository that a path is in, if it is in one."""
        repository = self._find(path)
        return repository and repository.top

    def by_agent(self, path: str) -> list[Json]:
        """List who has uncommitted work at or below a path, and in which files."""
        repository, agents = self._repository(path), defaultdict[str, list[Json]](list)
        for file in self._files(repository, head_of(repository), path):
            for agent in file.shares:
                agents[agent].append(self._describe(file, agent))
        names = sorted(agents, key=lambda name: (name == OUTSIDE, name))
        return [{"agent": name, "files": agents[name]} for name in names]

    def changes(self, path: str, agent: str) -> list[FileChange]:
        """Return an agent's uncommitted changes or, where there is no git, all that stand."""
        if repository := self._find(path):
            files = self._files(repository, head_of(repository), path)
        else:
            files = look(self._access, lambda view: list(whole_history(view, path)))
        return self._changes(files, self._one(files, agent))

    def commit(
        self, path: str, agent: str, message: str, *, dry_run: bool
    ) -> tuple[Json, list[FileChange]]:
        """Make a git commit of an agent's changes alone, with the agent as the author's name."""
        repository = self._repository(path)
        if not dry_run:
            if self._access.read_only:
                raise GateError("not_allowed", "Your access is read-only.")
            if not message.strip():
                raise GateError("invalid_arguments", "A git commit needs a message.")
        check_idle(repository)
        parent = head_of(repository)
        files = self._files(repository, parent, path)
        agent = self._one(files, agent)
        if not (changes := self._changes(files, agent)):
            others = ", ".join(sorted({name for file in files for name in file.shares}))
            hint = f" These have: {others}." if others else ""
            raise GateError("not_found", f"{agent} has no uncommitted changes here.{hint}")
        commit, warnings = None, list[str]()
        if not dry_run:
            commit, warnings = make_commit(repository, parent, changes, agent, message)
        listed = [self._describe(file, agent) for file in files if agent in file.shares]
        about = {"agent": agent, "commit": commit, "branch": repository.branch()}
        return about | {"dry_run": dry_run, "files": listed, "warnings": warnings}, changes

    def _find(self, path: str) -> Repository | None:
        return repository_of(path) if self._access.backend.working_copy else None

    def _repository(self, path: str) -> Repository:
        if repository := self._find(path):
            return repository
        if not self._access.backend.working_copy:
            why = "A PostgreSQL workspace has no git repository. `casgate export` makes a folder."
            raise GateError("invalid_arguments", why)
        raise GateError("not_found", f"{path} is not in a git repository.")

    def _files(self, repository: Repository, commit: str, path: str) -> list[ChangedFile]:
        return look(self._access, lambda view: changed_files(view, repository, commit, path))

    def _one(self, files: Iterable[ChangedFile], wanted: str) -> str:
        """Return the one agent that a name stands for."""
        if wanted == OUTSIDE:
            raise GateError(
                "invalid_arguments", "Changes from outside are for git itself to commit."
            )
        wanted = author(wanted)
        names = sorted({name for file in files for name in file.shares if covers(wanted, name)})
        check_one(wanted, names)
        if len(names) > 1 and wanted not in names:
            why = f"{wanted} stands for several agents here. Name one of them: {', '.join(names)}."
            raise GateError("invalid_arguments", why, agents=names)
        return names[0] if len(names) == 1 else wanted

    def _changes(self, files: Sequence[ChangedFile], agent: str) -> list[FileChange]:
        changes: list[FileChange] = []
        entangled: list[Json] = []
        for file in files:
            if isinstance(share := file.shares.get(agent, b""), Entangled):
                entangled.append(self._describe(file, agent))
            elif agent in file.shares:
                path = file.path if agent == file.mover else file.source
                changes.append(FileChange(file.source, path, file.committed, share))
        if entangled:
            where = "; ".join(
                f"{e['path']} ({', '.join(e['shared_with'])})" for e in entangled[:10]
            )
            raise GateError(
                "conflict",
                f"The changes by {agent} cannot be separated from uncommitted ones by others in: "
                f"{where}. Commit theirs first, or commit these files with git.",
                files=entangled,
            )
        return changes

    def _describe(self, file: ChangedFile, agent: str) -> Json:
        share, show = file.shares[agent], self._access.show
        action = "delete" if share is None else "create" if file.committed is None else "change"
        fields: Json = {
            "path": show(file.path),
            "action": action,
            "shared_with": [name for name in file.shares if name != agent],
            "separable": not isinstance(share, Entangled),
        }
        moved = agent == file.mover and share is not None
        return fields | ({"action": "move", "moved_from": show(file.source)} if moved else {})
