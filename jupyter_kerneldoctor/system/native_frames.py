"""This module reads a native stack: where the crash handlers end, and whose code is to blame."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..diagnosis.parsing.symbols import short_name
from ..diagnosis.python_frames import beneath_users_code
from ..model import Culprit, NativeFrame, PythonFrame, Runtime
from .installs.owners import find_owners

_HANDLER_FRAMES, _MOST_CALLERS = 60, 30
_SYSTEM_LIBRARY = re.compile(
    r"(?:lib(?:c|m|dl|rt|pthread|stdc\+\+|c\+\+(?:abi)?|gcc_s|unwind|ffi|python[\d.]*[dmt]?)"
    r"|ld|linux-vdso)[.-].*|python[\d.]*[dmt]?|\[vdso.*"
)
_WINDOWS_SYSTEM = re.compile(
    r"(?i)\\(?:ntdll|kernel32|kernelbase|ucrtbase|msvc\w+|vcruntime\w+|(?:lib)?ffi[\w-]*|python\w*)"
    r"\.(?:dll|exe)$|\\DLLs\\\w+\.pyd$"
)
_MACOS_SYSTEM = re.compile(r"^/usr/lib/(?:dyld$|.*\.dylib$)|^/System/Library/|/Python\d?$")
_PASSES_CALLS_ON = re.compile(r"(?:lib)?(?:[gi]?omp|vcomp|tbb|gfortran)|_cffi_backend")
_INTERPRETER_LOOP = re.compile(r"_?PyEval_EvalFrame|_TAIL_CALL_")
# A library's own way of reporting a failure says nothing of where it failed.
_REPORTING = re.compile(
    r"(?i)abort|fatal|assert|panic|terminate|throw|log_internal|LogMessage|[a-z]Log::|::~\w*Log"
    r"|Logger|^operator new|^__kmp_(?:msg|debug)|^_gfortran_|^xerbla|_die$"
)
_RAISES = re.compile(r"abort|raise|gsignal|kill|^syscall$")
_WAITS = re.compile(r"_*(?:GI_+)?(?:epoll_p?wait|p?poll|p?select|clock_nanosleep|futex_\w*wait\w*)")


def below_handlers(frames: Sequence[tuple[int, str, str]]) -> tuple[NativeFrame, ...]:
    """Return the frames below the signal handlers, from (address, symbol, library) tuples. Every
    signal handler, ours and any library's, is called from the same address, the one that called the
    hold's `sleep`."""
    names = [plain_name(symbol) for _, symbol, _ in frames]
    sleep = next((at for at, name in enumerate(names[:10]) if name in ("sleep", "__sleep")), None)
    start = 0
    if sleep is not None and sleep + 1 < len(frames):
        addresses = [address for address, _, _ in frames[:_HANDLER_FRAMES]]
        start = len(addresses) - addresses[::-1].index(addresses[sleep + 1])
    pairs = zip(names[start:], frames[start:], strict=True)
    return tuple(NativeFrame(name, library or None) for name, (_, _, library) in pairs)


def below_exit(frames: Sequence[tuple[int, str, str]]) -> tuple[NativeFrame, ...]:
    named = [NativeFrame(plain_name(symbol), library or None) for _, symbol, library in frames]
    exits = (at for at, each in enumerate(named[:10]) if each.function in ("exit", "__GI_exit"))
    return tuple(named[next(exits, 0) :])


def plain_name(symbol: str) -> str | None:
    name = symbol.partition("@")[0].removesuffix(" (inlined)")
    return None if name in ("", "???") else name


def was_sent_from_outside(signal: str, frames: Sequence[NativeFrame]) -> bool:
    """A fault cannot happen in a thread that waits, nor an abort without a call that raises it."""
    names = [frame.function for frame in frames[:6]]
    if not names or any(_RAISES.search(name) for name in names if name):
        return False
    return bool(_WAITS.match(names[0] or "")) or (signal == "SIGABRT" and all(names[:3]))


def find_culprit(
    native: Sequence[NativeFrame], python: Sequence[PythonFrame], runtime: Runtime
) -> tuple[tuple[NativeFrame, ...], Culprit | None]:
    """Return the stack with each frame's package, and the first code that is not the system's."""
    libraries = {
        frame.library for frame in native if frame.library and not is_system(frame.library)
    }
    owners = find_owners([*libraries, *(frame.file for frame in python[:1])], runtime)
    stack = tuple(
        replace(frame, package=owners[frame.library].package)
        if frame.library in libraries
        else frame
        for frame in native
    )
    suspects = library_frames(stack)
    if suspects:
        first = suspects[0]
        assert first.library is not None
        same_owner = itertools.takewhile(
            lambda each: (
                each.package == first.package if first.package else each.library == first.library
            ),
            suspects,
        )
        names = (short_name(frame.function) for frame in same_owner if frame.function)
        function = next((name for name in names if not _REPORTING.search(name)), None)
        owner = owners[first.library]
        return stack, Culprit(owner.package, owner.version, first.library, function)
    if python and (owner := owners[python[0].file]).package not in (None, "python"):
        return stack, Culprit(owner.package, owner.version, None)
    return stack, None


def find_caller(
    culprit: Culprit, native: Sequence[NativeFrame], python: Sequence[PythonFrame], runtime: Runtime
) -> Culprit | None:
    """Return the next package on the way from the culprit to the user's code."""
    paths = [frame.library or "" for frame in library_frames(native)]
    paths = [each for each in paths if not _PASSES_CALLS_ON.match(os.path.basename(each))]
    paths += [frame.file for frame in beneath_users_code(python)]
    owners = find_owners(paths := list(dict.fromkeys(paths))[:_MOST_CALLERS], runtime)
    others = (
        owners[p] for p in paths if owners[p].package not in (None, "python", culprit.package)
    )
    caller = next(others, None)
    return Culprit(caller.package, caller.version, None) if caller else None


def innermost_call(stack: Sequence[NativeFrame]) -> Iterator[NativeFrame]:
    """Return the frames above the interpreter's loop. Those below it merely called Python."""
    return itertools.takewhile(lambda each: not _INTERPRETER_LOOP.match(each.function or ""), stack)


def library_frames(stack: Sequence[NativeFrame]) -> list[NativeFrame]:
    called = innermost_call(stack)
    return [frame for frame in called if frame.library and not is_system(frame.library)]


def is_system(library: str) -> bool:
    if (
        "/lib-dynload/" in library
        or _WINDOWS_SYSTEM.search(library)
        or _MACOS_SYSTEM.search(library)
    ):
        return True
    return bool(_SYSTEM_LIBRARY.fullmatch(os.path.basename(library)))
