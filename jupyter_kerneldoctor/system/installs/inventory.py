"""This module lists what an environment holds: each package once, with who installed it."""

import functools
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...diagnosis.package_commands import normalise
from ...model import Installed, Project, Runtime
from .disk import holds, modified, names_in, read_bytes, read_text
from .manifests import declared_packages
from .packages import Package, conda_packages, python_packages

_RECORD_HEAD = 8192
_CHANNEL = re.compile(r'"channel"\s*:\s*"([^"]*)"')
_SPECS = re.compile(r"^# update specs:.*", re.MULTILINE)
_PLATFORM = re.compile(r"/(?:noarch|(?:linux|osx|win)-\w+)/?$")
# The address of any other channel may hold a token, and the user's configuration has it anyway.
_PUBLIC_CHANNEL = re.compile(r"(?:https://conda\.\w+\.org/)?(\w[\w-]*)|(file://.*)")
_USER_SITE = re.compile(r"[\\/](?:\.local[\\/]lib|Roaming[\\/]Python|Library/Python)[\\/]")
_PART_OF = re.compile(r"(?:lib|py-)?(.+?)(?:-base|-core)?")


def inventory(runtime: Runtime) -> tuple[Installed, ...]:
    sites = [
        site
        for site in dict.fromkeys(runtime.import_path)
        if os.path.isabs(site) and any(name.endswith("-info") for name in names_in(site))
    ]
    prefix, project = runtime.prefix or "", runtime.project
    watched = [*sites, os.path.join(prefix, "conda-meta"), project.manifest if project else ""]
    return _inventory(tuple(sites), prefix, project, tuple(map(modified, watched)))


def package_named(name: str | None, packages: Sequence[Installed]) -> Installed | None:
    """Find a package by pip's or conda's name. A part, as libarrow is, stands for its whole."""
    by_name = {each.conda_name: each for each in packages} | {each.name: each for each in packages}
    if not (name and (found := by_name.get(name))):
        return None
    stem = _PART_OF.fullmatch(name)
    wholes = (by_name.get(each) for each in (stem[1], f"py{stem[1]}")) if stem else ()
    return next((each for each in wholes if each and each.version == found.version), found)


@functools.lru_cache(maxsize=4)
def _inventory(
    sites: tuple[str, ...], prefix: str, project: Project | None, _times: tuple[float, ...]
) -> tuple[Installed, ...]:
    condas = {each.name: each for each in conda_packages(prefix)} if prefix else {}
    # conda has some under two spellings, and only the one that the user asked for can be moved.
    asked = _words_asked(prefix, project)
    by_preference = sorted(condas.values(), key=lambda each: each.name not in asked)
    found: dict[str, Installed] = {}
    for site in sites:
        # Where pip has installed over conda, the records of both can lie side by side.
        for package in sorted(python_packages(site), key=lambda each: -modified(each.record)):
            if first := found.get(package.name):
                if first.is_in_user_site and not (first.hides or _USER_SITE.search(site)):
                    found[package.name] = replace(first, hides=package.version)
            elif package.name[:1].isalnum():  # pip leaves `~umpy` behind when it is interrupted.
                found[package.name] = _of_python(package, prefix, by_preference)
    taken = {*found, *(normalise(each.conda_name or "") for each in found.values())}
    natives = (each for each in condas.values() if normalise(each.name) not in taken)
    found |= {each.name: replace(_of_conda(each), is_native=True) for each in natives}
    declared = declared_packages(project) if project else dict.fromkeys(map(normalise, asked), ())
    return tuple(
        replace(each, declared=declared.get(normalise(each.conda_name or each.name)))
        for each in found.values()
    )


def _words_asked(prefix: str, project: Project | None) -> set[str]:
    history = read_text(os.path.join(prefix, "conda-meta", "history"))
    asked = read_text(project.manifest) if project else " ".join(_SPECS.findall(history))
    return set(re.findall(r"[\w-]+", asked))


def _of_python(package: Package, prefix: str, condas: Iterable[Package]) -> Installed:
    is_inside = package.root.startswith(os.path.join(prefix, ""))
    alike = [each for each in condas if is_inside and each.version == package.version]
    if conda := _conda_package_of(package, alike):
        return replace(_of_conda(conda), name=package.name, record=package.record)
    return Installed(
        package.name,
        package.version,
        package.installer,
        package.record,
        modified(package.record),
        is_in_user_site=not is_inside and bool(_USER_SITE.search(package.root)),
    )


def _conda_package_of(package: Package, alike: Sequence[Package]) -> Package | None:
    named = next((each for each in alike if normalise(each.name) == package.name), None)
    if not alike or (named and package.installer == "conda"):
        return named
    folder = os.path.basename(package.record)
    owner = next((each for each in alike if holds(each.record, folder, 32 << 20)), None)
    installer = read_bytes(os.path.join(package.record, "INSTALLER"), 100)
    if owner and installer and package.installer == "pip":
        import hashlib  # Late, as it brings 3 MB of OpenSSL into a watcher.

        # Some conda packages were built with pip, and their INSTALLER file still says so.
        is_shipped = holds(owner.record, hashlib.sha256(installer).hexdigest(), 32 << 20)
        owner = owner if is_shipped else None
    return owner and (named or owner)


def _of_conda(package: Package) -> Installed:
    stated = _CHANNEL.search(read_text(package.record, _RECORD_HEAD))
    channel = stated and _PUBLIC_CHANNEL.fullmatch(_PLATFORM.sub("", stated[1]).rstrip("/"))
    return Installed(
        package.name,
        package.version,
        "conda",
        package.record,
        modified(package.record),
        conda_name=package.name,
        build=package.record.removesuffix(".json").rpartition("-")[2],
        channel=(channel[1] or channel[2]) if channel else None,
    )
