"""Merges a branch into the current one, in a folder whose changed files git would not touch.

Those files get the incoming changes through casgate. Then git moves on, and writes the others.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from ..access import Access
from ..base.errors import GateError
from ..base.git import Repository
from ..base.paths import join, parent, upwards
from ..base.records import GIT, Actor
from ..db.tables import claims
from ..view import look
from . import branches
from .branches import Record
from .carrying import ENTANGLED, Share, Text, bring, carry, settle
from .commit import check_idle, send
from .folder import rewrite
from .landing import Move, land
from .private_copy import private_copy
from .selection import Json, listed
from .working_tree import Committed, changed_files

_PLAIN_MODES = {"000000", "100644", "100755"}
_WORD = re.compile(rb"[\w\x80-\xff]")


def pull(access: Access, repository: Repository, source: Sequence[str], yours: bool) -> Json:
    """`source` is what `git pull` or `git merge` would be given."""
    check_idle(repository)
    branch, head = repository.branch(), repository.commit_at("HEAD")
    if not head:
        raise GateError("conflict", "This branch has no commit yet. Use git pull.")
    new = _merge(access, repository, head, _fetch(repository, source))
    about: Json = {"branch": branch, "from": head, "commit": new, "merged": [], "warnings": []}
    if new == head:
        return about
    rows = repository.names("diff-tree", "-r", "-z", head, new)
    modes = {
        join(repository.top, name): row[1:].split()[:2]
        for row, name in zip(rows[::2], rows[1::2], strict=True)
    }
    dirty = {join(repository.top, name) for name in repository.status()}
    # git would write over an ignored file without a word.
    dirty |= {path for path, (old, _) in modes.items() if old == "000000" and os.path.isfile(path)}
    standing = branches.standing(repository)
    merged = _merged(repository, head, new, standing)
    paths = dirty & (modes.keys() | branches.by_path(repository, merged).keys())
    _check_way(access, repository, modes, paths)
    done = {each.commit for each in merged}
    records = merged + [each for each in standing if each.commit not in done]
    files = look(access, lambda view: changed_files(view, repository, [repository.top], records))
    taken = {each.source: each.committed.taken for each in files}
    # A change follows its file, whether that was moved in the folder or in what comes in.
    gone = paths - (present := set(filter(os.path.lexists, paths)))
    moved = {each.path: each.source for each in files if each.mover and each.source in gone}
    renamed = {
        source: path
        for source, path in _renames(repository, head, new).items()
        if source in moved.values() or (source in present and not os.path.lexists(path))
    }
    moves = {source: path for source, path in renamed.items() if source in present}
    written = sorted((paths | moved.keys()) - set(moved.values()))
    paths.update(moves.values())
    old, texts = (repository.texts_at(each, [*paths, *renamed.values()]) for each in (head, new))

    def text_for(path: str, now: Text) -> Share:
        """Work on a branch gives way to what has become of it, and to all that it clashes with."""
        source = moved.get(path, path)
        own, base, text = taken.get(source, ()), None, texts.get(renamed.get(source, source))
        for giving_way in ([each for each in own if each.commit in done], own):
            base = Committed(path, old.get(source), giving_way, now).text()
            if (both := (bring if base else carry)(path, base, text, now)) is not ENTANGLED:
                return both
        return settle(path, base, now, text, overrules=True) if yours else ENTANGLED

    actor = Actor(GIT, "pull", f"pulled {new[:10]}")
    if names := list(map(access.show, rewrite(access, actor, written, text_for, moves))):
        why = f"Nothing was changed, since uncommitted lines clash with it in: {listed(names)}."
        raise GateError("conflict", why, reason="git_clash", files=names)
    written = [moves.get(path, path) for path in written]
    for path in written:
        old_mode, mode = modes.get(path) or modes.get(moved.get(path, ""), ("", ""))
        if old_mode != mode and "100755" in (old_mode, mode):
            with suppress(FileNotFoundError):
                bits = os.stat(path).st_mode & 0o666
                os.chmod(path, bits | (bits & 0o444) >> 2 if mode == "100755" else bits)
    names = list(map(repository.name_of, paths))
    move = Move(branch, head, new, True, "pull: by casgate", names, sorted(done))
    try:
        if (warnings := land(repository, move)) is None:
            raise GateError("busy", "Another git commit came first.")
    except GateError as error:
        error.message += " The pull is half done: run it again to finish it."
        raise
    return about | {"merged": list(map(access.show, written)), "warnings": warnings}


def _check_way(
    access: Access, repository: Repository, modes: dict[str, list[str]], dirty: set[str]
) -> None:
    """Refuse what git would stop at half way or wipe, and any change to a claimed file."""
    with access.backend.tables() as sql:
        held = [each for each in claims.live(sql) if each.granted]
    if claim := next(claims.touching(held, modes), None):
        why = f"Nothing was changed, since {claim.holder} has claimed {access.show(claim.path)}."
        raise GateError("claimed", f"{why} `casgate release` frees it.")
    odd = {p for p in dirty if os.path.islink(p) or not {*modes.get(p, ())} <= _PLAIN_MODES}
    for path in (p for p, (old, new) in modes.items() if old == "000000" and new != "160000"):
        if os.path.isdir(path):
            words = ("ls-files", "-z", "--others", "--modified", "--")
            inside = repository.names(*words, f":(literal){repository.name_of(path)}")
            odd.update(filter(os.path.lexists, (join(repository.top, name) for name in inside)))
        for above in upwards(parent(path)):
            if os.path.isfile(above) and (above in dirty or above not in modes):
                odd.add(above)
    if names := sorted(map(access.show, odd)):
        why = f"Nothing was changed, since a file, folder or link clashes with: {listed(names)}."
        raise GateError("conflict", f"{why} Commit them, or move them aside.")


def _renames(repository: Repository, head: str, new: str) -> dict[str, str]:
    words = ("diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", head, new)
    paths = [join(repository.top, name) for name in repository.names(*words)]
    return dict(zip(paths[1::3], paths[2::3], strict=True))


def _merged(
    repository: Repository, head: str, new: str, standing: Sequence[Record]
) -> list[Record]:
    """Return the records whose commits come in or, as after a squash, most of whose lines do."""
    alive = {each.commit for each in standing}
    # A branch is often deleted as soon as it is merged.
    records = [r for r in branches.load(repository) if not repository.contains(head, r.commit)]
    paths = list(branches.by_path(repository, records))
    old, texts = (repository.texts_at(each, paths) for each in (head, new))
    incoming = {path: _changed_lines(old.get(path), texts.get(path)) for path in paths}
    found: list[Record] = []
    for record in reversed(records):
        total = arrived = 0
        for name, _, before, after in record.files:
            path, own = join(repository.top, name), _changed_lines(before, after)
            # A squash shows nothing of a line that one commit added and the next took out.
            own &= _changed_lines(None, after) + _changed_lines(old.get(path), None)
            total += own.total()
            arrived += (own & incoming[path]).total()
        is_alive = record.commit in alive
        is_squashed = arrived and 2 * arrived + is_alive > total
        later = (each.commit for each in found if each.branch == record.branch)
        is_followed = any(is_alive or repository.contains(each, record.commit) for each in later)
        if is_squashed or is_followed or repository.contains(new, record.commit):
            found.append(record)
    return found[::-1]


def _changed_lines(before: Text, after: Text) -> Counter[tuple[bool, bytes]]:
    """Lines without a word, such as a closing brace, come with any change."""
    texts = ((each or b"").splitlines() for each in (before, after))
    old, new = (Counter(filter(_WORD.search, lines)) for lines in texts)
    sides = (True, new - old), (False, old - new)
    return Counter((is_added, line) for is_added, lines in sides for line in lines.elements())


def _fetch(repository: Repository, source: Sequence[str]) -> str:
    """Return the commit to merge, which is fetched first if it is a remote's."""
    if len(source) > 2:
        raise GateError("invalid_arguments", "Name one branch to merge, after its remote if any.")
    remotes = os.fsdecode(repository.run("remote")).split()
    name = "FETCH_HEAD" if len(source) > 1 else "@{upstream}"
    if len(source) == 1 and source[0] not in remotes:
        name = source[0]
        source = [each for each in remotes if name.startswith(f"{each}/")]
    if source or name == "@{upstream}":
        repository.run("fetch", "--quiet", "--", *source, seconds=None)
    if not (commit := repository.commit_at(name)):
        why = "This branch has no upstream" if name == "@{upstream}" else f"git knows no {name}"
        raise GateError("not_found", f"{why}. Name the branch to merge.")
    return commit


def _merge(access: Access, repository: Repository, head: str, target: str) -> str:
    """Return the commit that has both, which is made in a private copy if need be."""
    if repository.contains(head, target):
        return head
    if repository.contains(target, head):
        return target
    title = os.fsdecode(repository.run("name-rev", "--name-only", "--always", target)).strip()
    with private_copy(access, repository, [GIT]) as copy:
        copy.reset(head, repository.branch(), for_hooks=True)
        words = ("merge", "--quiet", "--no-ff", f"--message=Merge {title}", target)
        try:
            copy.repository.run(*words, seconds=None)
        except GateError as error:
            said = copy.mirror.moved_back(error.message).partition("Automatic merge failed")[0]
            why = f"Nothing was changed. Merge the two branches in a worktree first. {said.strip()}"
            raise GateError("conflict", why) from None
        new = copy.repository.commit_at("HEAD") or head
        send(copy, repository, new, head)
    return new
