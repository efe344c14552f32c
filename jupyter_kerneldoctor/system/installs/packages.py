"""This module lists the packages that pip and conda have installed, and their files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...diagnosis.package_commands import normalise
from ...model import Installer
from .disk import has_content, names_in, read_text

_HEADER = re.compile(r"^(Name|Version): *(\S+)", re.MULTILINE)
_CONDA_FILES = re.compile(r'"files"\s*:\s*\[')
_QUOTED = re.compile(r'"([^"\n]*)"')
# A name in the list may hold a bracket, so the end is the bracket that no string encloses.
_LIST_END = re.compile(r'"\s*\]\s*[,}]')


@dataclass(frozen=True)
class Package:
    """`record` is a dist-info or egg-info folder, or a file in conda-meta. The files that it
    lists are relative to `root`."""

    name: str
    version: str | None
    record: str
    root: str

    @property
    def in_conda_meta(self) -> bool:
        return self.record.endswith(".json")

    @property
    def installer(self) -> Installer:
        if self.in_conda_meta or self.read("INSTALLER").strip() == "conda":
            return "conda"
        return "pip"

    def read(self, name: str) -> str:
        return read_text(os.path.join(self.record, name))

    def listing(self) -> str | None:
        """Return the file that lists the package's files. It is cheaper to search than
        `files()`."""
        if self.in_conda_meta:
            return self.record
        paths = (os.path.join(self.record, name) for name in ("RECORD", "installed-files.txt"))
        return next(filter(has_content, paths), None)

    def files(self) -> list[str]:
        """Return the package's files as relative paths, with forward slashes."""
        if self.in_conda_meta:
            return _conda_files(read_text(self.record))
        if record := self.read("RECORD"):
            paths = [line.rsplit(",", 2)[0].strip('"') for line in record.splitlines()]
        else:
            # These are relative to the egg-info folder, which lies in the root.
            lines = self.read("installed-files.txt").splitlines()
            paths = [line[3:] for line in lines if line.startswith("..")]
        return [path.replace("\\", "/") for path in paths if path]

    def top_level(self) -> list[str]:
        return self.read("top_level.txt").split() or [self.name.replace("-", "_")]

    def metadata(self) -> str:
        """Return the headers of METADATA or PKG-INFO."""
        for path in (
            *(os.path.join(self.record, n) for n in ("METADATA", "PKG-INFO")),
            self.record,
        ):
            if text := read_text(path, 256 * 1024):
                return text.replace("\r\n", "\n").partition("\n\n")[0]
        return ""


def python_packages(site: str) -> Iterator[Package]:
    """Yield the packages that have metadata in `site`, whoever installed them."""
    for entry in names_in(site):
        stem, suffix = os.path.splitext(entry)
        if suffix not in (".dist-info", ".egg-info"):
            continue
        name, version, *_ = [*stem.split("-"), None]
        package = Package(normalise(name or stem), version, os.path.join(site, entry), site)
        if not (version and version[0].isdigit()):
            headers = dict(reversed(_HEADER.findall(package.metadata())))
            name = normalise(headers.get("Name", stem))
            package = Package(name, headers.get("Version"), package.record, site)
        yield package


def conda_packages(prefix: str) -> Iterator[Package]:
    folder = os.path.join(prefix, "conda-meta")
    for entry in names_in(folder):
        parts = entry.rsplit("-", 2)
        if entry.endswith(".json") and len(parts) == 3:
            # Not normalised: conda tells `_openmp_mutex` from `-openmp-mutex`.
            yield Package(parts[0].lower(), parts[1], os.path.join(folder, entry), prefix)


def _conda_files(record: str) -> list[str]:
    # Most of a record is checksums, so parsing all of it would take ten times as long.
    start = _CONDA_FILES.search(record)
    if not start or record[start.end() : start.end() + 80].lstrip().startswith("]"):
        return []
    end = _LIST_END.search(record, start.end())
    paths = _QUOTED.findall(record, start.end(), end.end() if end else start.end())
    return [path.replace("\\\\", "/") for path in paths]
