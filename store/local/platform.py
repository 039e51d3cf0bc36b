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

NATIVE = True
"""Tests turn this off to run the portable forms."""

REAL_PATH_SPELLS = sys.platform in ("darwin", "win32")
"""The system's own way to resolve a path gives each name as the disk spells it."""

_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOLCK)
BINARY: int = getattr(os, "O_BINARY", 0)
# Never wait on a FIFO, or follow a link, that has taken a file's place since it was looked at.
PLAIN_FILE: int = BINARY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

if sys.platform == "win32":
    import hashlib
    import msvcrt
    import tempfile

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _LOCKED_BYTE = 1 << 30
else:
    import fcntl
    import resource

    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.realpath.restype = ctypes.c_void_p
    _PATH_MAX = 4096

_seek_mutex = threading.Lock()


def exchange(staged: str, target: str) -> None:
    """Put `staged` at `target`, and the file that was there at `staged`."""
    if _rename_natively(staged, target, swap=True):
        return
    spare = staged + "~"
    if sys.platform == "win32":
        if not _kernel.ReplaceFileW(target, staged, spare, 0, None, None):
            raise ctypes.WinError(ctypes.get_last_error())
    else:
        try:
            os.link(target, spare)
        except OSError as error:
            if error.errno not in (*_UNSUPPORTED, errno.EPERM):
                raise
            os.rename(target, spare)
        os.rename(staged, target)
    os.rename(spare, staged)


def mend_exchange(staged: str, target: str) -> None:
    """Finish or undo a portable exchange that was cut short."""
    spare = staged + "~"
    if not os.path.lexists(spare):
        return
    if not os.path.lexists(staged):
        os.rename(spare, staged)
    elif os.path.lexists(target):
        os.unlink(spare)
    else:
        os.rename(spare, target)


def rename_no_replace(source: str, target: str) -> None:
    """Rename a file or a folder, and raise `FileExistsError` rather than overwrite."""
    if _rename_natively(source, target, swap=False):
        return
    if sys.platform != "win32":
        try:
            os.link(source, target)
        except OSError as error:
            # Folders, and some file systems, cannot be linked.
            if error.errno not in (*_UNSUPPORTED, errno.EPERM):
                raise
            if os.path.lexists(target):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target) from None
        else:
            os.unlink(source)
            return
    os.rename(source, target)


def sync(fd: int) -> None:
    if sys.platform == "darwin":
        # There, fsync stops at the drive's cache.
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
    os.fsync(fd)


def sync_path(path: str) -> None:
    """Make a file's bytes, or a folder's names, durable. Windows has no such call for folders."""
    if sys.platform == "win32":
        return
    fd = os.open(path, os.O_RDONLY)
    try:
        sync(fd)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    finally:
        os.close(fd)


def open_folder_lock(folder: str) -> int:
    if sys.platform == "win32":
        name = hashlib.sha256(folder.casefold().encode()).hexdigest()[:32]
        stand_in = os.path.join(tempfile.gettempdir(), f"casgate-{name}.lock")
        return os.open(stand_in, os.O_RDWR | os.O_CREAT)
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)


def try_lock(fd: int) -> bool:
    try:
        if sys.platform == "win32":
            _lock_byte(fd, msvcrt.LK_NBLCK)
        else:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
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


def copy_metadata(source: str, fd: int) -> None:
    """Give an open file the mode of another and, where permitted, its owner and attributes."""
    if sys.platform == "win32":
        return  # ReplaceFileW carries them over.
    old, new = os.stat(source), os.fstat(fd)
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        for owner in (old.st_uid, -1):
            with contextlib.suppress(PermissionError):
                os.fchown(fd, owner, old.st_gid)
                break
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            for name in os.listxattr(source):
                with contextlib.suppress(OSError):
                    os.setxattr(fd, name, os.getxattr(source, name))
    elif sys.platform == "darwin":
        acl_and_attributes = 0b101
        with open(source, "rb") as original:
            _libc.fcopyfile(original.fileno(), fd, None, acl_and_attributes)
    try:
        os.fchmod(fd, stat.S_IMODE(old.st_mode))
    except OSError as error:
        if error.errno not in (*_UNSUPPORTED, errno.EPERM):
            raise


def existing_real_path(path: str) -> str | None:
    """Resolve a path several times as fast as `os.path.realpath`, or return None if it must."""
    if sys.platform == "win32":
        return None
    resolved = ctypes.create_string_buffer(_PATH_MAX)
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
    with _seek_mutex:
        os.lseek(fd, offset, os.SEEK_SET)
        write_all(fd, data)


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def allow_open_files(count: int) -> None:
    """Raise the limit on open files, as macOS allows fewer than one commit may need."""
    if sys.platform != "win32":
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            with contextlib.suppress(OSError, ValueError):
                most = count if hard < 0 else min(count, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def _rename_natively(source: str, target: str, *, swap: bool) -> bool:
    if sys.platform == "win32" or not NATIVE:
        return False
    old, new = os.fsencode(source), os.fsencode(target)
    if sys.platform == "darwin":
        failed = _libc.renamex_np(old, new, 2 if swap else 4)
    elif hasattr(_libc, "renameat2"):
        here = -100
        failed = _libc.renameat2(here, old, here, new, 2 if swap else 1)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in _UNSUPPORTED:
        raise OSError(code, os.strerror(code), target)
    return not failed


if sys.platform == "win32":

    def _lock_byte(fd: int, mode: int) -> None:
        # Windows locks bar reading too, so the locked byte lies far past the file's text.
        with _seek_mutex:
            os.lseek(fd, _LOCKED_BYTE, os.SEEK_SET)
            msvcrt.locking(fd, mode, 1)
