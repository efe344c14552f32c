"""This module finds the package that installed a file."""

import itertools
import os
from collections.abc import Iterable, Iterator

from ...model import Library, Runtime
from .disk import Budget, ancestors, real, words_in
from .packages import Package, conda_packages, python_packages

# What /proc/PID/maps adds to a file that was replaced after it was loaded.
_DELETED = " (deleted)"


def find_owners(paths: Iterable[str], runtime: Runtime) -> dict[str, Library]:
    spellings = {path: _spellings(path) for path in paths}
    wanted = {path: names for path, names in spellings.items() if names}
    owners: dict[str, Package] = {}
    budget = Budget()
    folders = _folders_above(wanted.values())

    sites = dict.fromkeys(map(real, [*filter(os.path.isabs, runtime.import_path), *folders]))
    _match(_in_sites(sites), wanted, owners, budget)

    # pip's word counts first, since conda does not notice when pip replaces its files.
    not_pips = {
        path: names
        for path, names in wanted.items()
        if path not in owners or owners[path].installer == "conda" or _is_egg(owners[path])
    }
    prefixes = dict.fromkeys(map(real, _folders_above(not_pips.values())))
    _match((item for root in prefixes for item in conda_packages(root)), not_pips, owners, budget)

    libraries = {path: Library(path) for path in spellings}
    for path, package in owners.items():
        libraries[path] = Library(path, package.name, package.version, package.installer)
    return libraries


def _spellings(path: str) -> list[str]:
    """Return a path as a link and as its target, since a package may list either one."""
    path = path.removesuffix(_DELETED)
    if not os.path.isabs(path):
        return []
    folder, name = os.path.split(path)
    return list(dict.fromkeys([os.path.join(real(folder), name), real(path)]))


def _folders_above(spellings: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(up for names in spellings for n in names for up in ancestors(n)))


def _in_sites(sites: Iterable[str]) -> Iterator[Package]:
    for site in sites:
        yield from python_packages(site)


def _is_egg(package: Package) -> bool:
    """Return whether the record is an egg-info folder, which does not name its installer."""
    return package.record.endswith(".egg-info")


def _match(
    packages: Iterable[Package],
    wanted: dict[str, list[str]],
    owners: dict[str, Package],
    budget: Budget,
) -> None:
    left = set(wanted)
    for root, neighbours in itertools.groupby(packages, lambda package: package.root):
        by_name = {_relative(name, root): path for path in left for name in wanted[path]}
        by_top: dict[str, list[str]] = {}
        for name in by_name:
            by_top.setdefault(_top(name), []).append(name)
        for package in neighbours:
            if not left or budget.spent:
                return
            for path in left.intersection(by_name[name] for name in _listed(package, by_top)):
                owners[path] = package
                left.remove(path)


def _relative(path: str, root: str) -> str:
    try:
        return os.path.relpath(path, root).replace(os.sep, "/")
    except ValueError:  # on another drive
        return path


def _top(name: str) -> str:
    """Return the start of a relative name, up to its first folder that is not `..`."""
    parts = name.split("/")
    return "/".join(parts[: parts.count("..") + 1])


def _listed(package: Package, by_top: dict[str, list[str]]) -> list[str]:
    listing = package.listing()
    if not listing:
        # Debian and old setuptools list no files, only the modules.
        modules = package.top_level()
        tops = [top for top in by_top if top.partition(".")[0] in modules]
        return [name for top in tops for name in by_top[top]]
    # Two cheap searches first: nearly every package owns none of the files.
    names = _mentioned(
        listing, [name for top in _mentioned(listing, by_top) for name in by_top[top]]
    )
    files = set(package.files()) if names else set()
    return [name for name in names if name in files]


def _mentioned(listing: str, paths: Iterable[str]) -> list[str]:
    last_parts = {path: path.rpartition("/")[2] for path in paths}
    found = words_in(listing, last_parts.values())
    return [path for path, part in last_parts.items() if part in found]
