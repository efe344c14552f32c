"""This module keeps a save's files to their user on Windows, which goes by lists of access and not
by modes. It answers the same calls as private_posix.py."""

import _winapi
import contextlib
import ctypes
import functools
import msvcrt
import os
import re
import sys
from collections.abc import Iterator
from ctypes import wintypes
from pathlib import Path

assert sys.platform == "win32"

HOW_TO_MAKE_PRIVATE = "`icacls`, or in the Security tab of its Properties"
# The system and the administrators can take any file anyway.
_ALL_POWERFUL = {"SY", "BA"}
_OWNER, _ACCESS, _A_FILE, _TOKEN_USER, _QUERY = 1, 4, 1, 1, 8
_SHARE_ALL, _SHARE_NO_WRITING, _OPEN_ALWAYS = 7, 5, 4
_SHARING_VIOLATION = 32
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel32.CreateFileW.restype = ctypes.c_ssize_t


class _Attributes(ctypes.Structure):
    _fields_ = (("size", wintypes.DWORD), ("access", wintypes.LPVOID), ("inherit", wintypes.BOOL))


@functools.cache
def user_id() -> str:
    token, user, text = wintypes.HANDLE(), (wintypes.LPVOID * 32)(), wintypes.LPWSTR()
    process, size = wintypes.HANDLE(_winapi.GetCurrentProcess()), wintypes.DWORD()
    _check(_security.OpenProcessToken(process, _QUERY, ctypes.byref(token)))
    _security.GetTokenInformation(token, _TOKEN_USER, user, ctypes.sizeof(user), ctypes.byref(size))
    _kernel32.CloseHandle(token)
    _check(_security.ConvertSidToStringSidW(wintypes.LPVOID(user[0]), ctypes.byref(text)))
    return str(text.value)


def make_folder(folder: Path, may_exist: bool = False) -> None:
    with _for_user_alone("OICI") as attributes:
        if not (_kernel32.CreateDirectoryW(str(folder), ctypes.byref(attributes))):
            error = ctypes.WinError(ctypes.get_last_error())
            if not (may_exist and isinstance(error, FileExistsError)):
                raise error


def is_ours(folder: Path) -> bool:
    try:
        return _holders(folder, _OWNER) <= _trusted() and not folder.is_symlink()
    except OSError:
        return False


def is_private_folder(folder: Path) -> bool:
    return _holders(folder, _OWNER | _ACCESS) <= _trusted() and not folder.is_symlink()


def open_to_write(path: Path, marks_as_written: bool) -> int:
    """Any handle that can write is such a mark."""
    return _open(path, _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, _SHARE_ALL, _OPEN_ALWAYS)


def open_to_read(
    folder: Path, names: tuple[str, ...], closing: contextlib.ExitStack
) -> list[int] | None:
    opened = []
    for name in names:
        opened.append(_open(folder / name, _winapi.GENERIC_READ, _SHARE_ALL))
        closing.callback(os.close, opened[-1])
    paths = (folder, *(folder / name for name in names))
    return opened if all(map(is_private_folder, paths)) else None


def is_marked_as_written(path: Path, descriptor: int) -> bool:
    try:
        os.close(_open(path, _winapi.GENERIC_READ, _SHARE_NO_WRITING))
    except OSError as error:
        return error.winerror == _SHARING_VIOLATION
    return False


def _open(path: Path, access: int, sharing: int, how: int = _winapi.OPEN_EXISTING) -> int:
    """`os.open` would keep the file from being deleted."""
    with _for_user_alone("") as attributes:
        arguments = (wintypes.DWORD(access), sharing, ctypes.byref(attributes), how, 0, None)
        handle = _kernel32.CreateFileW(str(path), *arguments)
        _check(handle != -1)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


@contextlib.contextmanager
def _for_user_alone(inheritance: str) -> Iterator[_Attributes]:
    access, text = wintypes.LPVOID(), f"O:{user_id()}D:P(A;{inheritance};FA;;;{user_id()})"
    convert = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _check(convert(text, 1, ctypes.byref(access), None))
    try:
        yield _Attributes(ctypes.sizeof(_Attributes), access, False)
    finally:
        _kernel32.LocalFree(access)


@functools.cache
def _trusted() -> set[str]:
    """Windows may write the user's own id in a short form."""
    with _for_user_alone("") as attributes:
        return _named_in(wintypes.LPVOID(attributes.access), _OWNER) | _ALL_POWERFUL


def _holders(path: Path, parts: int) -> set[str]:
    access = wintypes.LPVOID()
    places = (None, None, None, None, ctypes.byref(access))
    if code := _security.GetNamedSecurityInfoW(str(path), _A_FILE, parts, *places):
        raise ctypes.WinError(code)
    try:
        return _named_in(access, parts)
    finally:
        _kernel32.LocalFree(access)


def _named_in(access: wintypes.LPVOID, parts: int) -> set[str]:
    """Return the owner, and everyone who is allowed anything. A file with no list is everyone's."""
    made = wintypes.LPWSTR()
    convert = _security.ConvertSecurityDescriptorToStringSecurityDescriptorW
    _check(convert(access, 1, parts, ctypes.byref(made), None))
    owner, _, rules = str(made.value).removeprefix("O:").partition("D:")
    _kernel32.LocalFree(made)
    allowed = re.findall(r"\((?!D;)(?:[^;]*;){5}([^;)]+)", rules) if parts & _ACCESS else [owner]
    return {owner, *(allowed or ["WD"])}


def _check(has_worked: object) -> None:
    if not has_worked:
        raise ctypes.WinError(ctypes.get_last_error())
