"""Adds operators' causes and remedies, from `kerneldoctor/causes` on Jupyter's config path."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from jupyter_core.paths import jupyter_config_path

from .catalogue import Catalogue, Cause, Remedy
from .checks import check_cause, check_remedy
from .loading import builtin_catalogue, parse_cause, parse_remedy
from .logs.errors import LogError
from .toml_files import CauseError, parse_toml

MAX_FILE_BYTES = 256 * 1024
MAX_FILES = 100  # in each folder

_Fields = dict[str, object]
_Entry = TypeVar("_Entry", Cause, Remedy)


def load_catalogue(warn: Callable[[str], None]) -> Catalogue:
    """Load all causes and remedies. What cannot be used is reported to `warn` and left out."""
    files = {}
    for path in _files(warn):
        try:
            files[path] = _tables(path)
        except CauseError as error:
            warn(f"Skipped the causes in {path}: the file {error}")

    def extended(
        kind: str, built_in: Sequence[_Entry], read: Callable[[_Fields, Path], _Entry]
    ) -> tuple[_Entry, ...]:
        entries = {entry.id: entry for entry in built_in}
        for path, tables in files.items():
            for number, fields in enumerate(tables[kind], 1):
                try:
                    entry = read(fields, path)
                    if first := entries.get(entry.id):
                        owner = first.origin or f"a built-in {kind}"
                        raise CauseError(f"field 'id' is taken by {owner}")
                    entries[entry.id] = entry
                except CauseError as error:
                    name = repr(fields["id"])[:70] if "id" in fields else f"number {number}"
                    warn(f"Skipped {kind} {name} in {path}: {error}")
        return tuple(entries.values())

    catalogue = builtin_catalogue()
    causes = extended("cause", catalogue.causes, _cause)
    remedies = extended("remedy", catalogue.remedies, partial(_remedy, causes))
    return replace(catalogue, causes=causes, remedies=remedies)


def _files(warn: Callable[[str], None]) -> Iterator[Path]:
    for root in dict.fromkeys(map(os.path.realpath, jupyter_config_path())):
        folder = Path(root, "kerneldoctor", "causes")
        try:
            names = sorted(os.listdir(folder))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            warn(f"Skipped the causes in {folder}: {error.strerror}")
            continue
        names = [n for n in names if n.lower().endswith(".toml") and not n.startswith(".")]
        if len(names) > MAX_FILES:
            warn(f"Read only the first {MAX_FILES} of the {len(names)} files in {folder}")
        yield from (folder / name for name in names[:MAX_FILES])


def _tables(path: Path) -> dict[str, list[_Fields]]:
    from .logs.decoding import read_text  # Most servers have no such file, and start without it.

    try:
        # Opening a FIFO would hang the server's start.
        if not path.is_file():
            raise CauseError("is not a regular file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CauseError(f"is larger than {MAX_FILE_BYTES // 1024} KB")
        with path.open("rb") as file:
            text = "".join(read_text(file))
    except OSError as error:
        raise CauseError(f"cannot be read: {error.strerror}") from None
    except LogError:
        raise CauseError("is not a text file") from None
    document = parse_toml(text.replace("\r\n", "\n").replace("\r", "\n"))
    tables = {kind: document.pop(kind, []) for kind in ("cause", "remedy")}
    are_tables = all(
        isinstance(each, list) and all(isinstance(table, dict) for table in each)
        for each in tables.values()
    )
    if not (are_tables and any(tables.values())):
        raise CauseError("has no [[cause]] or [[remedy]] table")
    for name in document:
        raise CauseError(f"has the field {name[:70]!r} outside a [[cause]] or [[remedy]] table")
    return tables


def _cause(fields: _Fields, path: Path) -> Cause:
    cause = parse_cause(fields, origin=str(path))
    if not (cause.match or cause.statuses or cause.findings):
        raise CauseError("field 'match' is missing")
    check_cause(cause)
    return cause


def _remedy(causes: Sequence[Cause], fields: _Fields, path: Path) -> Remedy:
    remedy = parse_remedy(fields, origin=str(path))
    check_remedy(remedy, causes)
    return remedy
