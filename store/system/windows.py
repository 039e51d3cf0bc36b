"""Makes the Windows calls that Python's own modules lack."""

import ctypes
import os
import sys

assert sys.platform == "win32"

import msvcrt
from ctypes import wintypes

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = wintypes.HANDLE

_READ, _WRITE, _WRITE_DATA, _READ_ATTRIBUTES = 0x120089, 0x120116, 0x2, 0x80
_SHARE_ALL = 0x7
_CREATE_NEW, _OPEN_EXISTING, _OPEN_ALWAYS = 1, 3, 4
_NORMAL = 0x80
_INVALID = wintypes.HANDLE(-1).value


def open_shared(path: str, flags: int) -> int:
    """Open a file so that others may still replace or delete it, which `os.open` would bar."""
    access = _READ_ATTRIBUTES | (0 if flags & os.O_WRONLY else _READ)
    if flags & (os.O_WRONLY | os.O_RDWR):
        # Without the right to write anywhere else, each write goes to the end in one step.
        access |= _WRITE & ~_WRITE_DATA if flags & os.O_APPEND else _WRITE
    how = (
        _CREATE_NEW if flags & os.O_EXCL else _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
    )
    handle = _kernel.CreateFileW(path, access, _SHARE_ALL, None, how, _NORMAL, None)
    if handle == _INVALID:
        raise _last_error(path)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT | (flags & os.O_APPEND))


def replace_file(target: str, new: str, backup: str) -> None:
    """Put `new` at `target`, with that file's access rights, and move that file to `backup`."""
    if not _kernel.ReplaceFileW(target, new, backup, 0, None, None):
        raise _last_error(target)


def _last_error(path: str) -> OSError:
    error = ctypes.WinError(ctypes.get_last_error())
    error.filename = path
    return error
