"""Finds copies of OpenMP that cannot share a process."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..diagnosis.facts import describe
from ..diagnosis.package_commands import Request
from ..model import Fix, Library
from ..system.installs.duplicates import runtime_copies
from .imports import COMPILED_PARTS, imported, said
from .results import Check
from .target import Outcome, Target


def check_openmp(
    target: Target, on_disk: Sequence[Library], outcomes: Mapping[str, Outcome]
) -> Iterator[Check]:
    loaded_by = {
        module: _exclusive(runtime_copies("openmp", outcome.answer["loaded"], target.runtime))
        for module, outcome in outcomes.items()
        if imported(outcome)
    }
    users = [module for module, copies in loaded_by.items() if copies]
    used = _distinct(copy for copies in loaded_by.values() for copy in copies)
    copies = _distinct([*used, *_exclusive(on_disk)])
    if len(copies) < 2:
        if on_disk or copies:
            yield Check("openmp", "ok", "No copies of OpenMP conflict.")
        return
    if len(used) > 1:
        modules = [part for module in users for part in COMPILED_PARTS.get(module, [module])]
        paths = [copy.path for copy in copies]
        together = target.run("import_modules", modules=modules, libraries=paths, start_openmp=True)
        if together.answer is None and "OMP: Error #15" in said(together):
            summary = f"Using {' with '.join(users)} starts two copies of OpenMP, which aborts."
            yield Check(
                "openmp", "fault", summary, tuple(map(describe, used)), _fixes(target, used)
            )
            return
    summary = (
        f"There are {len(copies)} copies of Intel's or LLVM's OpenMP. "
        "A kernel that starts two of them aborts."
    )
    yield Check("openmp", "warning", summary, tuple(map(describe, copies)), _fixes(target, copies))


def _exclusive(copies: Iterable[Library]) -> list[Library]:
    """Intel's and LLVM's refuse to run beside each other. GNU's and Microsoft's do not mind."""
    names = ((os.path.basename(os.path.realpath(copy.path)).lower(), copy) for copy in copies)
    return [copy for name, copy in names if name.startswith(("libiomp", "libomp"))]


def _distinct(copies: Iterable[Library]) -> list[Library]:
    return list({os.path.realpath(copy.path): copy for copy in copies}.values())


def _fixes(target: Target, copies: Sequence[Library]) -> tuple[Fix, ...]:
    prefix = target.runtime.prefix or ""
    # Under /usr, a file that neither pip nor conda owns is the system's, and must stay.
    private = any(os.path.exists(os.path.join(prefix, n)) for n in ("conda-meta", "pyvenv.cfg"))
    fixes = [
        Fix(f"No package owns {copy.path}. If it is a leftover, move it out of the environment.")
        for copy in copies
        if copy.package is None and private and copy.path.startswith(prefix + os.sep)
    ]
    if target.runtime.installer == "conda":
        fixes.append(Fix("Install these packages from one conda channel, so they share one copy."))
        if any("iomp" in copy.path and copy.installer == "conda" for copy in copies):
            text = "Or replace MKL, which brings Intel's copy, with OpenBLAS."
            risk = "conda reinstalls numpy and scipy, and linear algebra may get slower."
            fixes.append(
                Fix(text, target.commands.command(Request("install", ("nomkl",), "conda")), risk)
            )
    else:
        fixes.append(Fix("Use these packages from separate notebooks, or remove one of them."))
    return tuple(fixes)
