"""Finds packages that pip installed over conda's, bad releases, and nightly builds."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import replace

from ..diagnosis.bad_releases import bad_releases
from ..diagnosis.package_commands import PackageCommands, Request, Verb
from ..diagnosis.package_details import fix_for
from ..model import Fix, Installer
from ..system.installs.disk import read_bytes, read_text, real
from ..system.installs.packages import Package, conda_packages, python_packages
from ..system.installs.requirements import Requirements
from .imports import USUAL
from .results import Check
from .target import Target, release, version_of

# Fewer files in common are a stray `tests/__init__.py`, or a namespace that two packages share.
MIN_SHARED_FILES = 3


def check_pip_over_conda(target: Target) -> Iterator[Check]:
    prefix = target.runtime.prefix
    if target.runtime.installer != "conda" or not prefix:
        return
    problems = [*_overwritten(target, real(prefix)), *_hidden(target, real(prefix))]
    yield from problems or [
        Check("pip-over-conda", "ok", "pip replaced no compiled conda package.")
    ]


def _overwritten(target: Target, prefix: str) -> Iterator[Check]:
    # Not target.packages: conda's metadata may still lie beside pip's, and come first.
    everything = (package for site in target.import_path for package in python_packages(site))
    pips = {p: _files(p) for p in everything if p.installer == "pip" and _inside(p, prefix)}
    for conda in conda_packages(prefix) if pips else ():
        files = _files(conda)
        if not any(file.endswith((".so", ".pyd")) for file in files):
            continue
        for pip, pips_files in pips.items():
            if len(files & pips_files) >= MIN_SHARED_FILES and not _shipped_by(conda, files, pip):
                yield Check(
                    "pip-over-conda",
                    "warning",
                    f"pip installed {release(pip)} over conda's {release(conda)}. "
                    "The conda packages that use it were built for conda's.",
                    fixes=(
                        Fix("Remove pip's copy.", _command(target, "uninstall", pip, "pip")),
                        Fix("Then restore conda's.", _command(target, "reinstall", conda, "conda")),
                    ),
                )


def _command(target: Target, verb: Verb, package: Package, tool: Installer) -> str | None:
    """Both tools have the package here, so the inventory must not choose between them."""
    return PackageCommands(target.runtime).command(Request(verb, (package.name,), tool))


def _shipped_by(conda: Package, files: set[str], pip: Package) -> bool:
    """Some conda packages were built with pip, and their INSTALLER file still says so."""
    installer = os.path.join(real(pip.record), "INSTALLER")
    digest = hashlib.sha256(read_bytes(installer)).hexdigest()
    listing = read_text(conda.record)
    return installer in files and (digest in listing or '"paths_data"' not in listing)


def _hidden(target: Target, prefix: str) -> Iterator[Check]:
    usual = {name for names in USUAL.values() for name in names}
    for site in target.import_path:
        for package in python_packages(site):
            first = target.packages.get(package.name, package)
            if (
                package.name in usual
                and package.installer == "conda"
                and not _inside(first, prefix)
            ):
                summary = f"{release(first)} in {first.root} hides conda's {release(package)}."
                fix = Fix(
                    "Remove that copy, or set PYTHONNOUSERSITE=1 and clear PYTHONPATH in the "
                    "kernelspec's env."
                )
                if first != package:
                    yield Check("pip-over-conda", "warning", summary, fixes=(fix,))


def _files(package: Package) -> set[str]:
    root = real(package.root)
    return {os.path.normpath(os.path.join(root, file)) for file in package.files()}


def _inside(package: Package, prefix: str) -> bool:
    return real(package.root).startswith(prefix + os.sep)


def check_releases(target: Target) -> Iterator[Check]:
    """Builds for numpy 1 are left to the check that reads and imports them."""
    requirements = Requirements(target.installed, target.runtime)
    unmet = (lead for _, lead in requirements.unmet(requirements.with_needed(["ipykernel"])))
    for lead in (*unmet, *bad_releases(target.installed, target.runtime.os)):
        if "numpy 1" not in lead.text:
            fix = replace(fix_for(lead, target.commands), text=f"Install {lead.wanted}.")
            clues = (f"Source: {lead.source}",) if lead.source else ()
            yield Check("releases", "warning", lead.text, clues, (fix,))


def check_nightlies(target: Target) -> Iterator[Check]:
    usual = {name for names in USUAL.values() for name in names} | {"jax", "keras", "libtpu"}
    nightlies = [
        package
        for package in target.packages.values()
        if "nightly" in package.name.split("-")
        or (package.name in usual and (version := version_of(package)) and version.is_devrelease)
    ]
    if not nightlies:
        yield Check("nightly", "ok", "No nightly builds are installed.")
        return
    yield Check(
        "nightly",
        "warning",
        f"Nightly or development builds are installed: {', '.join(map(release, nightlies))}.",
        ("They may not match the other packages, the GPU libraries or a TPU's runtime.",),
        (Fix("Unless you need a fix that only they have, go back to a release."),),
    )
