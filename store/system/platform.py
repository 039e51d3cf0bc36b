"""Wraps the calls that differ between Linux, macOS and Windows: lock, swap and sync.

Each has a portable form for systems and file systems that lack the native call.
"""

import contextlib
import ctypes
import errno
import os
import signal
import stat
import sys
import threading
from collections.abc import Iterable

from .path_at import PathAt, patiently

NATIVE = True
"""Tests turn this off to run the portable forms."""

REAL_PATH_SPELLS = sys.platform in ("darwin", "win32")
"""The system's own way to resolve a path gives each name as the disk spells it."""

DRIVES_CACHE = sys.platform == "darwin"
"""A sync only hands the bytes to the drive, which may lose them or write them out of order."""

_F_FULLFSYNC, _F_BARRIERFSYNC = 51, 85
_PIECE = 256 * 1024
_WHOLE_FILE, _START_WRITING = ctypes.c_int64(0), 2
_ACL = "system.posix_acl_access"
_PASSED_ON = ("system.posix_acl_default", "security.selinux")
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOLCK)
BINARY: int = getattr(os, "O_BINARY", 0)

if sys.platform == "win32":
    import hashlib
    import msvcrt
    import tempfile

    from . import windows

    _LOCKED_BYTE = 1 << 30
else:
    import fcntl
    import resource

    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.realpath.restype = ctypes.c_void_p
    _PathBuffer = ctypes.c_char * 4096
    _CURRENT_FOLDER = -2 if sys.platform == "darwin" else -100

_seek_mutex = threading.Lock()


def exchange(staged: PathAt, target: PathAt) -> None:
    """Put `staged` at `target`, and the file that was there at `staged`."""
    if _rename_natively(staged, target, swap=True):
        return
    spare = staged._replace(name=staged.name + "~")
    try:
        if sys.platform == "win32":
            windows.replace_file(target.name, staged.name, spare.name)
        else:
            if not _try_link(target, spare):
                target.rename(spare)
            staged.rename(target)
    except OSError:
        mend_exchange(staged, target)
        raise
    patiently(lambda: spare.rename(staged))


def mend_exchange(staged: PathAt, target: PathAt) -> None:
    """Finish or undo a portable exchange that was cut short."""
    spare = staged._replace(name=staged.name + "~")
    if not spare.stat():
        return
    if not staged.stat():
        spare.rename(staged)
    elif target.stat():
        spare.remove()
    else:
        spare.rename(target)


def rename_no_replace(source: PathAt, target: PathAt) -> None:
    """Rename a file or a folder, and raise `FileExistsError` rather than overwrite."""
    if _rename_natively(source, target, swap=False):
        return
    if sys.platform != "win32":
        if _try_link(source, target):
            # A power cut must not keep the removal and lose the link.
            with target._replace(name=os.path.dirname(target.name) or ".").opened() as folder:
                sync_folder(folder)
                order_writes([folder])
            source.remove()
            return
        if target.stat():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target.name)
    source.rename(target)


def sync_folder(fd: int) -> None:
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync_file(file: PathAt) -> None:
    """Sync the bytes that some program has written. Windows needs the right to write for that."""
    with file.opened(os.O_WRONLY | os.O_APPEND if sys.platform == "win32" else os.O_RDONLY) as fd:
        os.fsync(fd)


def order_writes(fds: Iterable[int]) -> None:
    """Have the drives of these files write all that was synced so far before anything later."""
    for fd in fds if DRIVES_CACHE else ():
        if not tell_drive(fd, _F_BARRIERFSYNC):
            tell_drive(fd, _F_FULLFSYNC)


def flush_drives(fds: Iterable[int]) -> None:
    """Wait until the drives of these files have written all that was synced. This is slow."""
    for fd in fds if DRIVES_CACHE else ():
        tell_drive(fd, _F_FULLFSYNC)


def tell_drive(fd: int, command: int) -> bool:
    """Return False where the file system does not know the command."""
    try:
        if sys.platform == "darwin":
            fcntl.fcntl(fd, command)
    except OSError as error:
        if error.errno not in (*_UNSUPPORTED, errno.ENOTTY):
            raise
        return False
    return True


def open_folder_lock(folder: str) -> int:
    if sys.platform == "win32":
        name = hashlib.sha256(folder.casefold().encode()).hexdigest()[:32]
        stand_in = os.path.join(tempfile.gettempdir(), f"casgate-{name}.lock")
        return os.open(stand_in, os.O_RDWR | os.O_CREAT)
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)


def try_lock(fd: int, *, shared: bool = False) -> bool:
    try:
        if sys.platform == "win32":
            _lock_byte(fd, msvcrt.LK_NBLCK)
        else:
            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except OSError as error:
        # Windows and Wine do not agree on the error for a lock that is held.
        if sys.platform != "win32" and error.errno not in (errno.EAGAIN, errno.EACCES):
            raise
        return False
    return True


def unlock(fd: int) -> None:
    if sys.platform == "win32":
        _lock_byte(fd, msvcrt.LK_UNLCK)
    else:
        fcntl.flock(fd, fcntl.LOCK_UN)


def lock_owner(fd: int) -> int | None:
    """Return the process that has locked the same file, where the system tells."""
    found = os.fstat(fd)
    with contextlib.suppress(OSError, ValueError), open("/proc/locks") as locks:
        for words in map(str.split, locks):
            if words[1] == "FLOCK" and words[5].endswith(f":{found.st_ino}"):
                return int(words[4])
    return None


def has_writers(fd: int) -> bool:
    """Tell whether anyone has the file open for writing. Only Linux says, by refusing a lease."""
    if sys.platform == "linux" and NATIVE:
        try:
            # Breaking a lease signals its holder, and the usual signal would end this process.
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return error.errno == errno.EAGAIN
    return False


def copy_metadata(source: PathAt, fd: int) -> None:
    """Give an open file the mode of another and, where permitted, its owner and attributes."""
    if sys.platform == "win32":
        return  # ReplaceFileW carries them over.
    with source.opened() as original:
        old, new = os.fstat(original), os.fstat(fd)
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            for owner in (old.st_uid, -1):
                with contextlib.suppress(PermissionError):
                    os.fchown(fd, owner, old.st_gid)
                    break
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                if _ACL in os.listxattr(fd):  # Its folder has given it one.
                    os.removexattr(fd, _ACL)
            with contextlib.suppress(OSError):
                for name in os.listxattr(original):
                    with contextlib.suppress(OSError):
                        os.setxattr(fd, name, os.getxattr(original, name))
        elif sys.platform == "darwin":
            acl_and_attributes = 0b101
            _libc.fcopyfile(original, fd, None, acl_and_attributes)
    set_mode(fd, stat.S_IMODE(old.st_mode))


def set_mode(fd: int, mode: int) -> None:
    try:
        if sys.platform != "win32":
            os.fchmod(fd, mode)
    except OSError as error:
        if error.errno not in (*_UNSUPPORTED, errno.EPERM):
            raise


def make_files_alike(one: str, other: str) -> bool:
    """Tell whether two folders are known to give a new file the same group and access rights."""
    passed_on = _passed_on(one)
    return passed_on is not None and passed_on == _passed_on(other)


def existing_real_path(path: str) -> str | None:
    """Resolve a path several times as fast as `os.path.realpath`, or return None if it must."""
    if sys.platform == "win32":
        return None
    resolved = _PathBuffer()
    return os.fsdecode(resolved.value) if _libc.realpath(os.fsencode(path), resolved) else None


def changed_ns(found: os.stat_result) -> int:
    """Return when a file last changed, by a stamp that programs cannot set if there is one."""
    return found.st_mtime_ns if sys.platform == "win32" else found.st_ctime_ns


def read_at(fd: int, length: int, offset: int) -> bytes:
    if sys.platform != "win32":
        return os.pread(fd, length, offset)
    with _seek_mutex:
        os.lseek(fd, offset, os.SEEK_SET)
        return os.read(fd, length)


def write_at(fd: int, data: bytes, offset: int) -> None:
    if sys.platform != "win32":
        while (written := os.pwrite(fd, data, offset)) < len(data):
            data, offset = data[written:], offset + written
        return
    with _seek_mutex:
        os.lseek(fd, offset, os.SEEK_SET)
        write_all(fd, data)


def write_all(fd: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def write_for_sync(fd: int, data: bytes) -> None:
    """Fill a new file. Linux can start the disk on each piece, so the sync has less to wait for."""
    for start in range(0, len(data), _PIECE):
        write_all(fd, memoryview(data)[start : start + _PIECE])
        if sys.platform == "linux":
            _libc.sync_file_range(fd, _WHOLE_FILE, _WHOLE_FILE, _START_WRITING)


def allow_open_files(count: int) -> None:
    """Raise the limit on open files, as macOS allows fewer than one commit may need."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with contextlib.suppress(OSError, ValueError):
                most = count if hard < 0 else min(count, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def _passed_on(folder: str) -> list[object] | None:
    """Return what a new file inherits from a folder, or None if that cannot be compared."""
    if sys.platform == "win32":
        return None
    found = os.stat(folder)
    if sys.platform == "linux":
        inherited: list[object] = [found.st_gid if found.st_mode & stat.S_ISGID else os.getegid()]
        with contextlib.suppress(OSError):
            names = sorted(set(os.listxattr(folder)).intersection(_PASSED_ON))
            inherited += [os.getxattr(folder, name) for name in names]
        return inherited
    if sys.platform == "darwin":
        extended = 0x100
        _libc.acl_get_file.restype = ctypes.c_void_p
        if acl := _libc.acl_get_file(os.fsencode(folder), extended):
            _libc.acl_free(ctypes.c_void_p(acl))
            return None
    return [found.st_gid]


def _try_link(source: PathAt, target: PathAt) -> bool:
    """Folders, and the files of some file systems, cannot be linked."""
    try:
        source.link(target)
    except OSError as error:
        if error.errno not in (*_UNSUPPORTED, errno.EPERM):
            raise
        return False
    return True


def _rename_natively(source: PathAt, target: PathAt, *, swap: bool) -> bool:
    if sys.platform == "win32" or not NATIVE:
        return False
    old, new = (
        (_CURRENT_FOLDER if each.folder is None else each.folder, os.fsencode(each.name))
        for each in (source, target)
    )
    if sys.platform == "darwin":
        failed = _libc.renameatx_np(*old, *new, 2 if swap else 4)
    elif hasattr(_libc, "renameat2"):
        failed = _libc.renameat2(*old, *new, 2 if swap else 1)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code), target.name)
    return not failed


if sys.platform == "win32":

    def _lock_byte(fd: int, mode: int) -> None:
        # Windows locks bar reading too, so the locked byte lies far past the file's text.
        with _seek_mutex:
            os.lseek(fd, _LOCKED_BYTE, os.SEEK_SET)
            msvcrt.locking(fd, mode, 1)
