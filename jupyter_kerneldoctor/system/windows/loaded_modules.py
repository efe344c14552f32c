"""This module lists a Windows process's DLLs, and finds those that a stack passes through."""

import ctypes
import re
import sys
from collections.abc import Sequence

assert sys.platform == "win32"

from ...model import NativeFrame
from ..linux.memory_map import Mapping, mapping_at

_MOST_MODULES, _LONGEST_PATH = 4096, 32768
_QUERY_AND_READ, _ALL_MODULES = 0x0410, 3
_INTERPRETER = re.compile(r"\\python3\d+t?\.dll$", re.IGNORECASE)
_INTERPRETERS_OWN_FRAMES = 5


def loaded_modules(pid: int) -> tuple[Mapping, ...]:
    kernel32 = ctypes.WinDLL("kernel32")
    kernel32.OpenProcess.restype = ctypes.c_size_t
    process = ctypes.c_size_t(kernel32.OpenProcess(_QUERY_AND_READ, False, pid))
    handles, size = (ctypes.c_size_t * _MOST_MODULES)(), ctypes.c_uint()
    path, layout = ctypes.create_unicode_buffer(_LONGEST_PATH), (ctypes.c_size_t * 3)()
    modules = []
    try:
        kernel32.K32EnumProcessModulesEx(
            process, handles, ctypes.sizeof(handles), ctypes.byref(size), _ALL_MODULES
        )
        for handle in map(ctypes.c_size_t, handles[: size.value // ctypes.sizeof(process)]):
            is_named = kernel32.K32GetModuleFileNameExW(process, handle, path, _LONGEST_PATH)
            if is_named and kernel32.K32GetModuleInformation(
                process, handle, layout, ctypes.sizeof(layout)
            ):
                length = layout[1] & 0xFFFFFFFF
                modules.append(Mapping(layout[0], length, 0, 1, path.value, False, True))
    finally:
        kernel32.CloseHandle(process)
    return tuple(sorted(modules))


def frames_at(
    fault: int, callers: Sequence[int], modules: tuple[Mapping, ...]
) -> tuple[NativeFrame, ...]:
    """Return the frames from the fault down to the interpreter's loop. DLLs carry no symbols, so
    the interpreter's loop shows only as a run of its frames. The stack ends there: beyond is code
    that merely called Python."""
    addresses = [each for each in callers if each]
    if fault:
        addresses = addresses[addresses.index(fault) :] if fault in addresses else [fault]
    paths = [module.path for each in addresses if (module := mapping_at(modules, each))]
    run = 0
    for position, path in enumerate(paths):
        run = run + 1 if _INTERPRETER.search(path) else 0
        if run == _INTERPRETERS_OWN_FRAMES:
            del paths[position:]
            break
    return tuple(NativeFrame(None, path) for path in paths)
