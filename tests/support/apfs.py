"""A layer that treats names as APFS does: it keeps their spelling, and ignores case and accents.

It wraps the calls that take a path, for the paths below one folder. Like a Mac's disk that is
mounted in Linux, it leaves `realpath` with the spelling that it was given.
"""

import builtins
import io
import os
from unicodedata import normalize

from casgate.store.system import platform

_ONE_PATH = "open stat lstat access listdir scandir mkdir rmdir unlink remove readlink chmod utime"
_listdir, _lstat, _readlink = os.listdir, os.lstat, os.readlink


def _key(name):
    return normalize("NFD", name).casefold()


def _stored(top, path, folder_fd=None):
    """Return the path under which the real disk has what `path` names."""
    if isinstance(path, int):
        return path
    text = os.fsdecode(path)
    if not text.startswith("/") and folder_fd is not None and folder_fd >= 0:
        found = ""
        start = _readlink(f"/proc/self/fd/{folder_fd}") + "/"
        if not start.startswith(top + "/"):
            return path
    elif text.startswith(top + "/"):
        found, start, text = top + "/", "", text[len(top) + 1 :]
    else:
        return path
    names = iter(text.split("/"))
    for name in names:
        try:
            _lstat(start + found + name)
        except (OSError, ValueError):
            try:
                name = next(each for each in _listdir(start + found) if _key(each) == _key(name))
            except (OSError, ValueError, StopIteration):
                found += "/".join([name, *names]) + "/"
                break
        found += name + "/"
    return os.fsencode(found[:-1]) if isinstance(path, bytes) else found[:-1]


class _Libc:
    def __init__(self, top, libc):
        self._top, self._libc = top, libc

    def __getattr__(self, name):
        return getattr(self._libc, name)

    def renameat2(self, old_folder, old, new_folder, new, flags):
        old, new = _stored(self._top, old, old_folder), _stored(self._top, new, new_folder)
        return self._libc.renameat2(old_folder, old, new_folder, new, flags)


def install(top, replace=setattr):
    top = str(top)

    def with_one_path(call):
        return lambda path=".", *rest, **options: call(
            _stored(top, path, options.get("dir_fd")), *rest, **options
        )

    def with_two_paths(call):
        return lambda old, new, **options: call(
            _stored(top, old, options.get("src_dir_fd")),
            _stored(top, new, options.get("dst_dir_fd")),
            **options,
        )

    def wrap(name, wrapper):
        call = getattr(os, name)
        replace(os, name, wrapper(call))
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if call in able:
                able.add(getattr(os, name))

    for name in [*_ONE_PATH.split(), "listxattr", "getxattr"]:
        wrap(name, with_one_path)
    for name in ("rename", "replace", "link"):
        wrap(name, with_two_paths)
    replace(builtins, "open", with_one_path(open))
    replace(io, "open", open)
    replace(platform, "_libc", _Libc(top, platform._libc))


def apply_to(folder, monkeypatch):
    """Install the layer for one test, and for the Python processes that it starts."""
    if os.environ.get("APFS_FOLDER") != str(folder):
        install(folder, monkeypatch.setattr)
        monkeypatch.setenv("APFS_FOLDER", str(folder))
        monkeypatch.setenv("PYTHONPATH", os.path.join(os.path.dirname(__file__), "apfs_site"))
