"""This module works out which of the installed packages a death points at."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...diagnosis import libraries
from ...diagnosis.bad_releases import bad_releases
from ...diagnosis.code import Code
from ...diagnosis.package_commands import normalise
from ...model import Evidence, Installed, Lead
from .disk import names_in
from .inventory import package_named
from .owners import find_owners
from .requirements import Requirements

KERNEL_PACKAGES = (
    *("ipykernel", "ipython", "jupyter-client", "jupyter-core", "traitlets", "tornado", "pyzmq"),
)
_TRACEBACK_FILE = re.compile(r'File "([^"\n]{1,1000})", line \d')
_NAMED_MODULE = re.compile(
    r"(?:No module named|cannot import name '\w+' from(?: partially initialized module)?|module)"
    r" '(\w+)"
)
_MOST_FILES, _MOST_MODULES = 60, 20
_NEVER = ("python", "libpython")


@dataclass(frozen=True)
class Suspects:
    """Each has the likeliest first."""

    involved: tuple[str, ...]  # on a stack, in the traceback or on the fatal line
    imported: tuple[str, ...]  # by the cells, or by the kernel as it starts
    needed: tuple[str, ...]  # by those that are involved, or by the kernel as it starts
    leads: tuple[Lead, ...]  # against those that are involved
    other_leads: tuple[Lead, ...]


def suspects_of(evidence: Evidence, packages: Sequence[Installed], is_of_start: bool) -> Suspects:
    involved, imported = _named_by(evidence, packages, is_of_start)
    requirements = Requirements(packages, evidence.runtime)
    imported = [each for each in KERNEL_PACKAGES if is_of_start] + imported
    needed = requirements.with_needed([*involved, *["ipykernel"] * is_of_start])
    leads: list[tuple[bool, Lead]] = [
        (lead.package in involved or (lead.package == "numpy" and asker.name in involved), lead)
        for asker, lead in requirements.unmet(needed)
    ]
    leads += [
        (lead.package in involved, lead)
        for lead in (*bad_releases(packages, evidence.runtime.os), *hidden_by_user_site(packages))
        if lead.package in (*needed, *imported)
    ]
    return Suspects(
        tuple(involved),
        tuple(each for each in dict.fromkeys(imported) if each not in involved),
        tuple(needed),
        tuple(dict.fromkeys(lead for is_near, lead in leads if is_near)),
        tuple(dict.fromkeys(lead for is_near, lead in leads if not is_near)),
    )


def hidden_by_user_site(packages: Sequence[Installed]) -> Iterator[Lead]:
    for each in packages:
        if each.hides and each.hides != each.version:
            text = (
                f"{each.name} {each.version} in your home folder hides the environment's own "
                f"{each.hides}."
            )
            yield Lead("hidden", each.name, text, f"{each.name}=={each.hides}")


def _named_by(
    evidence: Evidence, packages: Sequence[Installed], is_of_start: bool
) -> tuple[list[str], list[str]]:
    code = Code(evidence.earlier_cells, evidence.cell)
    said = evidence.stderr if is_of_start else evidence.exception
    last_named = _NAMED_MODULE.findall(said)[-1:]
    files = [*_TRACEBACK_FILE.findall(said)[::-1], *(each.file for each in evidence.python_stack)]
    files = list(dict.fromkeys(files))[:_MOST_FILES]
    on_line = [*(source.library for source in code.sources()), *code.imports()]
    earlier = list(dict.fromkeys(reversed(code.imported)))[:_MOST_MODULES]
    modules = _files_of({*last_named, *on_line, *earlier}, evidence.runtime.import_path)
    owners = find_owners([*files, *modules.values()], evidence.runtime)

    def named(names: Iterable[str | None]) -> list[str]:
        found = filter(None, (package_named(name, packages) for name in names))
        return list(dict.fromkeys(each.name for each in found if each.name not in _NEVER))

    def owners_of(names: Iterable[str]) -> list[str | None]:
        return [owners[modules[name]].package for name in names if name in modules]

    native = [evidence.culprit, *evidence.runtime_copies, evidence.caller]
    involved = named(
        [
            *owners_of(last_named),
            *(each.package for each in native if each),
            *(owners[file].package for file in files),
            *owners_of(on_line),
            *(frame.package for frame in evidence.native_stack[:_MOST_FILES] if frame.package),
        ]
    )
    # The kernel's own packages are beneath every cell.
    involved = [each for each in involved if is_of_start or each not in KERNEL_PACKAGES]
    missing = [libraries.package_of(n) or normalise(n) for n in last_named if n not in modules]
    return [*missing, *involved], named(owners_of(earlier))


def _files_of(modules: set[str], import_path: Sequence[str]) -> dict[str, str]:
    """Return one file of each top-level module, by which its package can be found."""
    files: dict[str, str] = {}
    for site in filter(os.path.isabs, import_path) if modules else ():
        for name in names_in(site):
            module, path = name.partition(".")[0], os.path.join(site, name)
            if module in modules and not name.endswith((".libs", "-info", ".pth")):
                files.setdefault(module, path if "." in name else os.path.join(path, "__init__.py"))
    return files
