"""This module finds out whether `hold_seconds` is 0. The probe needs that before the watcher has
started."""

from __future__ import annotations

import os
import re

_FILES = [
    f"{name}.{kind}"
    for name in ("jupyter_config", "jupyter_kerneldoctor_config")
    for kind in ("py", "json")
]
_LARGEST_FILE = 1 << 20
_ASKING_SECONDS = 5
_OFF = 3
_ASK = f"""\
import sys
if sys.argv[1] not in sys.path: sys.path.insert(0, sys.argv[1])
from jupyter_kerneldoctor.config import config_from_files, read_settings
sys.exit(0 if read_settings([config_from_files()], print).hold_seconds else {_OFF})"""


def is_hold_off(python: str, packages: str) -> bool:
    """Read the setting with our own Python, but only if a configuration file may set it."""
    paths = (os.path.join(folder, name) for folder in config_folders(python) for name in _FILES)
    if not any(map(_may_set_it, paths)):
        return False
    import subprocess

    nowhere, command = subprocess.DEVNULL, [python, "-I", "-c", _ASK, packages]
    try:
        status = subprocess.call(
            command, stdin=nowhere, stdout=nowhere, stderr=nowhere, timeout=_ASKING_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return status == _OFF


def config_folders(python: str) -> list[str]:
    """Return every folder that may be on the config path of the Jupyter in `python`."""
    variable, home = os.environ.get, os.path.expanduser("~")
    prefix = os.path.dirname(os.path.dirname(python))
    parents = [
        *(f"{each}/etc" for each in (prefix, "/usr/local", "")),
        variable("XDG_CONFIG_HOME") or f"{home}/.config",
        *(variable("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep),
        *(f"{each}/Library/Application Support" for each in (home, "")),
        f"{variable('PYTHONUSERBASE') or home + '/.local'}/etc",
    ]
    named = [*variable("JUPYTER_CONFIG_PATH", "").split(os.pathsep), variable("JUPYTER_CONFIG_DIR")]
    return [*filter(None, named), f"{home}/.jupyter", *(f"{each}/jupyter" for each in parents)]


def _may_set_it(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return bool(
                re.search(rb"(?m)^[^#\n]*(hold_seconds|load_subconfig)", file.read(_LARGEST_FILE))
            )
    except OSError:
        return False
