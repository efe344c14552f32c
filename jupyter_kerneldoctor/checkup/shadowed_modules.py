"""Finds files in the working folder that an import finds in place of a module."""

import os
from collections.abc import Iterator

from ..model import Exit, Fix
from ..system.child_process import Child, last_lines
from ..system.installs.disk import real
from ..system.installs.shadowing import find_shadowing
from .imports import USUAL
from .results import Check
from .target import Target, release

_TRIAL = """
import os, sys, ipykernel.kernelapp
here = os.getcwd()
files = {name: getattr(m, "__file__", None) or "" for name, m in list(sys.modules.items())}
folders = {name: os.path.dirname(file) for name, file in files.items()}
print("loaded:", *(name for name in files if folders[name] in (here, os.path.join(here, name))))
"""


def check_shadowing(target: Target, started: bool) -> Iterator[Check]:
    cwd = target.runtime.cwd or ""
    problems = [*_hiding_startup_modules(target, cwd, started), *_hiding_packages(target, cwd)]
    yield from problems or [Check("shadowing", "ok", f"No file in {cwd} hides a module.")]


def _hiding_startup_modules(target: Target, cwd: str, started: bool) -> Iterator[Check]:
    findings = find_shadowing(target.runtime)
    if not findings:
        return
    # Newer ipykernels step around most of these files. Older ones, and worker processes, do not.
    with Child([target.runtime.interpreter or "", "-B", "-c", _TRIAL], target.env, cwd) as child:
        ending = child.wait(target.limit)
    failed = ending != Exit(code=0) or "loaded:" not in child.output
    culprits = find_shadowing(target.runtime, child.output) if failed else []
    loaded = [] if failed else child.output.rpartition("loaded:")[2].split()
    for finding in findings:
        fixes = _rename(finding.details["file"])
        if finding not in culprits and finding.details["module"] not in loaded:
            yield Check("shadowing", "warning", finding.text, fixes=fixes)
            continue
        note = ["The kernel starts, but other Python processes in this folder get that file."]
        clues = (*(note if started else []), *(last_lines(child.output) if failed else ()))
        yield Check("shadowing", "fault", finding.text, clues, fixes)


def _hiding_packages(target: Target, cwd: str) -> Iterator[Check]:
    """A kernel looks in its folder before it looks in site-packages."""
    for module, names in USUAL.items():
        package = target.first_of(*names)
        if not package or real(package.root) == real(cwd):
            continue
        # An editable install has no folder of its own there, and the checkout is the package.
        if not os.path.isdir(os.path.join(package.root, module)):
            continue
        path = os.path.join(cwd, module)
        for file, source in ((f"{path}.py",) * 2, (path, os.path.join(path, "__init__.py"))):
            if os.path.isfile(source):
                summary = f"{file} hides {release(package)}: `import {module}` finds it first."
                yield Check("shadowing", "fault", summary, fixes=_rename(file))


def _rename(file: str) -> tuple[Fix, ...]:
    return (Fix(f"Rename {file}."),)
