"""This module reads a kernel's command line. The kernel waits for this, so it imports little."""

import os
import re
from collections.abc import Sequence

_LANGUAGES = {
    "python": r"ipykernel|spyder_kernels|(?:^|[/\\])i?python[\d.]*(?:\.exe)?$",
    "R": r"(?:^|[/\\])(?:R|Rscript|ark|xr)(?:\.exe)?$",
    "julia": r"(?:^|[/\\])julia(?:\.exe)?$",
}


def connection_file_in(argv: Sequence[str]) -> str | None:
    """Return the connection file, given as `-f FILE`, `--f=FILE` or a bare word."""
    words = (re.sub(r"^-[\w.-]+=", "", word).strip("\"'") for word in reversed(argv[1:]))
    return next((os.path.abspath(word) for word in words if word.endswith(".json")), None)


def language_of(argv: Sequence[str]) -> str | None:
    found = (name for name, sign in _LANGUAGES.items() for word in argv if re.search(sign, word))
    return next(found, None)


def may_be_ipykernel(argv: Sequence[str]) -> bool:
    """Guess whether the command starts ipykernel. The probe does nothing if the guess is wrong."""
    is_named = any("ipykernel" in word for word in argv)
    return is_named or (bool(connection_file_in(argv)) and language_of(argv) in ("python", None))
