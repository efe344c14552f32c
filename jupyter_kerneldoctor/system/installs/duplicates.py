"""This module finds the copies of OpenMP or Qt that a process has loaded, or could load."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from ...model import Library, Runtime
from .disk import Budget, names_in, real
from .owners import find_owners
from .packages import python_packages

Kind = Literal["openmp", "qt"]
MAX_COPIES = 32

# auditwheel and delvewheel add a hash to the name of each library that they copy into a wheel.
_TAIL = r"(?:-[0-9a-f]{6,40})*(?:\.so(?:\.\d+)*|(?:\.\d+)*\.dylib|\.dll)"
_NAMES = {
    "openmp": re.compile(
        r"(?:libgomp(?:_64)?(?:-1)?|libiomp5(?:md)?|libomp(?:5|140\.\w+)?|libnvomp|vcomp\d+)"
        + _TAIL,
        re.IGNORECASE,
    ),
    "qt": re.compile(rf"(?:lib)?Qt[56]?Core(?:4|_conda)?{_TAIL}|QtCore"),
}
_HINTS = {"openmp": "omp", "qt": "Core"}
_LIBRARY_FOLDERS = ("lib", "lib/qt6", "bin", "Library/bin", "Library/mingw-w64/bin", "")


def is_copy(kind: Kind, path: str) -> bool:
    name = path.replace("\\", "/").rpartition("/")[2].removesuffix(" (deleted)")
    if name == "QtCore":
        return kind == "qt" and "QtCore.framework" in path
    # PySide2 and PyQt4 call their Python module QtCore.so.
    return name != "QtCore.so" and bool(_NAMES[kind].fullmatch(name))


def runtime_copies(
    kind: Kind, mapped_files: Sequence[str] | None, runtime: Runtime
) -> tuple[Library, ...]:
    files = _on_disk(kind, runtime) if mapped_files is None else mapped_files
    copies: dict[str, str] = {}
    for path in files:
        if is_copy(kind, path):
            # conda links libiomp5 and libgomp to its one libomp, and those are not three copies.
            target = real(path)
            if target not in copies or os.path.islink(copies[target]):
                copies[target] = path
    return tuple(find_owners(list(copies.values())[:MAX_COPIES], runtime).values())


def _on_disk(kind: Kind, runtime: Runtime) -> Iterator[str]:
    budget = Budget()
    for site in runtime.import_path:
        for package in python_packages(site):
            if budget.spent:
                break
            for file in package.files():
                if _HINTS[kind] in file and is_copy(kind, file):
                    path = os.path.normpath(os.path.join(site, file))
                    if os.path.isfile(path):
                        yield path
    if runtime.prefix:
        for relative in _LIBRARY_FOLDERS:
            folder = os.path.normpath(os.path.join(runtime.prefix, relative))
            paths = (os.path.join(folder, name) for name in names_in(folder))
            yield from (path for path in paths if is_copy(kind, path) and os.path.isfile(path))
