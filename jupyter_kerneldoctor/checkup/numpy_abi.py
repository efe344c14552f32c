"""Compares numpy with the packages that were built for it."""

import os
import re
from collections.abc import Iterator, Mapping

from packaging.requirements import Requirement

from ..model import Fix, Installed
from ..system.installs.numpy_builds import knows_only_numpy_1
from ..system.installs.packages import Package
from ..system.installs.requirements import Requirements
from .imports import said
from .results import Check
from .target import Outcome, Target, release, version_of

MAX_SCANNED_FILES = 40  # of each package

_EXTENSION = re.compile(r"((?:[A-Za-z_]\w*/)*[A-Za-z_]\w*)(?:\.[\w-]+)?\.(?:so|pyd)")
_NEEDS_NUMPY = re.compile(r"^Requires-Dist: *(numpy(?![\w.-]).*)", re.MULTILINE | re.IGNORECASE)
_MISMATCH = re.compile(
    r"numpy\.(?:dtype|ndarray|ufunc) size changed, may indicate binary incompatibility\. "
    r"Expected \d+|compiled using NumPy 1\.x|compiled against (?:API|ABI|NumPy C-API) version"
    r"|_ARRAY_API not found|numpy\._?core\.(?:multiarray|umath) failed to import"
)
# Cython only warns when a type has grown, and that is harmless.
_HARMLESS = re.compile(r".*RuntimeWarning: numpy\.\w+ size changed.*")


def built_for_numpy_1(target: Target) -> dict[str, Package]:
    """Under numpy 2, return one module of each package that seems to need numpy 1."""
    numpy = target.packages.get("numpy")
    version = numpy and version_of(numpy)
    if not version or version.major < 2:
        return {}
    suspects = {}
    for package in target.packages.values():
        if not _NEEDS_NUMPY.search(package.metadata()):
            continue
        extensions = [match for file in package.files() if (match := _EXTENSION.fullmatch(file))]
        for extension in extensions[:MAX_SCANNED_FILES]:
            if knows_only_numpy_1(os.path.join(package.root, extension[0])):
                suspects[extension[1].replace("/", ".")] = package
                break
    return suspects


def is_mismatch(outcome: Outcome) -> bool:
    return bool(_MISMATCH.search(_HARMLESS.sub("", said(outcome))))


def check_numpy(
    target: Target, tried: Mapping[Package, list[Outcome]], suspects: list[Package]
) -> Iterator[Check]:
    numpy = target.packages.get("numpy")
    if numpy is None or (version := version_of(numpy)) is None:
        return
    broken = [package for package, outcomes in tried.items() if any(map(is_mismatch, outcomes))]
    # One bad package fails all that import it, and only it should get the blame.
    culprits = [package for package in suspects if package in broken]
    # Some, such as old builds in Rust, check nothing as they load, and crash at the first array.
    silent = [package for package in suspects if package not in broken]
    for package in [*(culprits or broken), *silent]:
        built_for = "numpy 1" if package in suspects else "another numpy"
        fixes = [Fix(f"Upgrade {package.name}.", target.upgrade(package))]
        if package in suspects:
            risk = "Packages that need numpy 2 will stop working."
            fixes.append(Fix("Or go back to numpy 1.", target.install("numpy<2"), risk))
        else:
            fixes.append(Fix("Or upgrade numpy, if it is the older one.", target.upgrade(numpy)))
        part = "" if package in suspects else ", or a package that it imports,"
        summary = f"{release(package)}{part} was built for {built_for}, not for {release(numpy)}."
        clues = ("It imports, but can crash when it is given a numpy array.",) * (package in silent)
        yield Check("numpy", "fault", summary, clues, tuple(fixes))
    unmet = [
        (package, wanted)
        for package in target.packages.values()
        for wanted in _requirements(package, target)
        if package not in (*broken, *silent)
        and not wanted.specifier.contains(version, prereleases=True)
    ]
    for package, wanted in unmet:
        asked = f"numpy{wanted.specifier}"
        summary = f"{release(package)} asks for {asked}, but {release(numpy)} is installed."
        risk = "Other packages may need the numpy that is there now."
        upgrade = Fix(f"Upgrade {package.name}.", target.upgrade(package))
        change = Fix("Or install a numpy that it accepts.", target.install(asked), risk)
        yield Check("numpy", "warning", summary, fixes=(upgrade, change))
    if not (broken or silent or unmet):
        yield Check("numpy", "ok", f"No package disagrees with {release(numpy)}.")


def _requirements(package: Package, target: Target) -> Iterator[Requirement]:
    # conda's solver goes by its own metadata, which often corrects what the wheel's says.
    if package.installer == "conda" and target.packages["numpy"].installer == "conda":
        return
    if not _NEEDS_NUMPY.search(package.metadata()):
        return
    installed = Installed(package.name, package.version, package.installer, package.record)
    wanted = Requirements((), target.runtime).of(installed)
    yield from (each for each in wanted if each.name.lower() == "numpy")
