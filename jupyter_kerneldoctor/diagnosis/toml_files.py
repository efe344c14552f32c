"""Reads the built-in TOML files."""

import functools
import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DATA = Path(__file__).parent


class CauseError(ValueError):
    pass


@functools.cache
def shared_fixes() -> dict[str, Any]:
    return read_data("advice.toml")


def read_data(name: str | Path) -> dict[str, Any]:
    return parse_toml((DATA / name).read_text(encoding="utf-8"))


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise CauseError(f"is not valid TOML: {error}") from None
