"""Python writes Unicode to a console, and only the code page to a pipe. So where our pipe stands in
for the server's console, Python's own stream and the kernel's children get the console back."""

from __future__ import annotations

import _winapi
import contextlib
import ctypes
import functools
import msvcrt
import os
import sys
from typing import Any, Callable, Iterator

assert sys.platform == "win32"

from .link import kernel32

_STANDARD = {1: _winapi.STD_OUTPUT_HANDLE, 2: _winapi.STD_ERROR_HANDLE}


def give_console_back(numbers: list[int]) -> None:
    console = os.open("CONOUT$", os.O_RDWR | os.O_NOINHERIT)
    handle, get_handle = msvcrt.get_osfhandle(console), _winapi.GetStdHandle
    pipes = {_STANDARD[number]: get_handle(_STANDARD[number]) for number in numbers}
    for number in numbers:
        name = "__stdout__" if number == 1 else "__stderr__"
        errors = "surrogateescape" if number == 1 else "backslashreplace"
        _replaced.append(getattr(sys, name))
        setattr(sys, name, open(console, "w", 1, "utf-8", errors, closefd=False))  # noqa: SIM115

    def still_ours() -> list[int]:
        return [n for n in numbers if get_handle(_STANDARD[n]) == pipes[_STANDARD[n]]]

    @contextlib.contextmanager
    def in_handles() -> Iterator[None]:
        swapped = [_STANDARD[number] for number in still_ours()]
        for which in swapped:
            kernel32.SetStdHandle(ctypes.c_uint(which), ctypes.c_size_t(handle))
        try:
            yield
        finally:
            for which in swapped:
                kernel32.SetStdHandle(ctypes.c_uint(which), ctypes.c_size_t(pipes[which]))

    @contextlib.contextmanager
    def in_descriptors() -> Iterator[None]:
        saved = {number: os.dup(number) for number in still_ours()}
        for number in saved:
            os.dup2(console, number)
        try:
            yield
        finally:
            for number, copy in saved.items():
                os.dup2(copy, number)
                os.close(copy)
                pipes[_STANDARD[number]] = get_handle(_STANDARD[number])

    vars(_winapi).update(
        CreateProcess=_within(in_handles, _winapi.CreateProcess),
        GetStdHandle=_within(in_handles, get_handle),
    )
    vars(os).update(system=_within(in_descriptors, os.system))


_replaced: list[object] = []  # Collecting one would close its descriptor.


def _within(context: Callable[[], Any], function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        with context():
            return function(*arguments, **options)

    return call
