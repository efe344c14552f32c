"""This module works out where a kernel will run, from its command line and from the disk."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from ...model import Runtime
from .disk import names_in, read_bytes, read_text, real

_PYTHON = re.compile(r"(?:python|pypy)w?(?:\d(?:\.\d+)?[dmt]?)?(?:\.exe)?", re.IGNORECASE)
_LIBRARY_FOLDER = re.compile(r"(?:python|pypy)(\d\.\d+)t?")
_CONDA_PYTHON = re.compile(r"python-(\d+\.\d+[^-]*)-[^-]+\.json")
_VERSION = re.compile(r"\d+\.\d+(?:\.\d+)?")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_SYSTEMS: dict[str, Literal["linux", "macos", "windows"]] = {
    "linux": "linux",
    "darwin": "macos",
    "win32": "windows",
}
_MOST_VARIABLES, _LONGEST_NAME = 1000, 200


def describe_launch(
    argv: Sequence[str], env: Mapping[str, str], cwd: str | None, language: str | None
) -> Runtime:
    return with_install(runtime_of_launch(env, cwd, language), argv, env)


def runtime_of_launch(env: Mapping[str, str], cwd: str | None, language: str | None) -> Runtime:
    """Return what is known of a launch without reading the disk."""
    if language and re.match(r"(?i)i?python", language):
        language = "python"  # Kernelspecs also write "Python 3" and "ipython".
    image = os.environ.get("JUPYTER_IMAGE_SPEC") or os.environ.get("JUPYTER_IMAGE") or None
    names = tuple(name[:_LONGEST_NAME] for name in sorted(env)[:_MOST_VARIABLES])
    return Runtime(
        os=_SYSTEMS.get(sys.platform),
        machine=platform.machine() or None,
        language=language,
        cwd=cwd,
        image=image,
        variable_names=names,
    )


def with_install(runtime: Runtime, argv: Sequence[str], env: Mapping[str, str]) -> Runtime:
    """Add what the disk says about the system, the interpreter and its import path."""
    runtime, cwd = replace(runtime, os_version=_os_version()), runtime.cwd
    program, env = _program(argv, env, cwd)
    if program is None:
        return runtime
    if not _is_python(program):
        # A wrapper may start any Python, but R or Julia in a conda prefix belongs to that prefix.
        prefix = _folder_above_bin(program)
        if runtime.language not in (None, "python") and installer_of(prefix) == "conda":
            return replace(runtime, prefix=prefix, installer="conda")
        return runtime
    prefix = _prefix(program)
    venv = venv_settings(prefix)
    version = _version(program, prefix, venv)
    import_path = _import_path(prefix, venv, version, env, cwd)
    return with_installer(
        replace(
            runtime, interpreter=program, version=version, prefix=prefix, import_path=import_path
        )
    )


def installer_of(prefix: str | None) -> Literal["pip", "conda"]:
    return "conda" if prefix and os.path.isdir(os.path.join(prefix, "conda-meta")) else "pip"


def with_installer(runtime: Runtime) -> Runtime:
    if not runtime.prefix:
        return replace(runtime, installer=None)
    has_pip = any(os.path.isdir(os.path.join(site, "pip")) for site in runtime.import_path)
    needs_uv = not has_pip and "uv" in venv_settings(runtime.prefix)
    return replace(runtime, installer=installer_of(runtime.prefix), needs_uv=needs_uv)


def _os_version() -> str | None:
    if sys.platform == "darwin":
        return platform.mac_ver()[0] or None
    if sys.platform == "win32":
        return platform.version() or None
    if sys.platform != "linux":
        return None
    name = re.search(r'^PRETTY_NAME="?([^"\n]+)', read_text("/etc/os-release", 8192), re.MULTILINE)
    return f"{name[1]}, kernel {platform.release()}" if name else platform.release()


def _program(
    argv: Sequence[str], env: Mapping[str, str], cwd: str | None
) -> tuple[str | None, Mapping[str, str]]:
    """Return the file that `argv` runs, looking through `env NAME=value`, and its environment."""
    words = list(argv)
    if words and os.path.basename(words[0]) == "env":
        del words[0]
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            env = {**env, assignment[1]: assignment[2]}
            del words[0]
    if not words or not words[0]:
        return None, env
    program = os.path.expanduser(words[0]) if "\0" not in words[0] else ""
    try:
        if not os.path.dirname(program):
            found = shutil.which(program, path=env.get("PATH", os.defpath))
            return found and os.path.abspath(found), env
        return os.path.abspath(os.path.join(cwd or "", program)), env
    except (OSError, ValueError):
        return None, env


def _is_python(program: str) -> bool:
    # pyenv's shims, and many a wrapper, are scripts that are called python.
    return bool(_PYTHON.fullmatch(os.path.basename(program))) and read_bytes(program, 2) != b"#!"


def _folder_above_bin(program: str) -> str:
    folder = os.path.dirname(program)
    in_bin = os.path.basename(folder).lower() in ("bin", "scripts")
    return os.path.dirname(folder) if in_bin else folder


def _prefix(interpreter: str) -> str:
    prefix = _folder_above_bin(interpreter)
    if os.path.exists(os.path.join(prefix, "pyvenv.cfg")) or not os.path.exists(interpreter):
        return prefix
    # Outside a venv, Python follows the links to its executable.
    target = _folder_above_bin(real(interpreter))
    return prefix if real(prefix) == target else target


def venv_settings(prefix: str) -> dict[str, str]:
    lines = read_text(os.path.join(prefix, "pyvenv.cfg"), 16384).splitlines()
    pairs = (line.partition("=") for line in lines)
    return {key.strip().lower(): value.strip() for key, _, value in pairs}


def _version(interpreter: str, prefix: str, venv: Mapping[str, str]) -> str | None:
    if stated := _VERSION.match(venv.get("version") or venv.get("version_info") or ""):
        return stated[0]
    for name in names_in(os.path.join(prefix, "conda-meta")):
        if record := _CONDA_PYTHON.fullmatch(name):
            return record[1]
    for path in (real(interpreter), interpreter):
        if named := _VERSION.search(os.path.basename(path)):
            return named[0]
    folders = map(_LIBRARY_FOLDER.fullmatch, names_in(os.path.join(prefix, "lib")))
    versions = {folder[1] for folder in folders if folder}
    return versions.pop() if len(versions) == 1 else None


def _import_path(
    prefix: str,
    venv: Mapping[str, str],
    version: str | None,
    env: Mapping[str, str],
    cwd: str | None,
) -> tuple[str, ...]:
    short = ".".join((version or "").split(".")[:2])
    base = _prefix(os.path.join(venv["home"], f"python{short}")) if "home" in venv else prefix
    extra = env.get("PYTHONPATH", "").split(os.pathsep)
    folders = [os.path.join(cwd or "", entry) for entry in extra if entry]
    for library in _library_folders(base, short):
        folders += [library, os.path.join(library, "lib-dynload")]
    if venv:
        folders += _site_folders(prefix, short)
    if not venv or venv.get("include-system-site-packages", "").lower() == "true":
        folders += _user_site(short, env) + _site_folders(base, short)
    return tuple(dict.fromkeys(folder for folder in folders if os.path.isdir(folder)))


def _library_folders(prefix: str, short: str) -> list[str]:
    folders = [
        os.path.join(prefix, lib, name)
        for lib in ("lib", "lib64")
        if not os.path.islink(os.path.join(prefix, lib)) or lib == "lib"
        for name in (f"python{short}", f"python{short}t", f"pypy{short}")
    ]
    return [folder for folder in folders if os.path.isdir(folder)] or [os.path.join(prefix, "Lib")]


def _site_folders(prefix: str, short: str) -> list[str]:
    return [
        *(os.path.join(folder, "site-packages") for folder in _library_folders(prefix, short)),
        # Debian's own Python.
        os.path.join(prefix, "local", "lib", f"python{short}", "dist-packages"),
        os.path.join(prefix, "lib", "python3", "dist-packages"),
    ]


def _user_site(short: str, env: Mapping[str, str]) -> list[str]:
    if env.get("PYTHONNOUSERSITE"):
        return []
    if sys.platform == "win32":
        base = env.get("PYTHONUSERBASE") or os.path.join(env.get("APPDATA", ""), "Python")
        return [os.path.join(base, f"Python{short.replace('.', '')}", "site-packages")]
    base = env.get("PYTHONUSERBASE") or os.path.join(env.get("HOME", ""), ".local")
    return [os.path.join(base, "lib", f"python{short}", "site-packages")]
