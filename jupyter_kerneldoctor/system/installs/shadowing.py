"""This module finds a user's files that Python imports in place of modules that a kernel needs."""

import os
import re
import sys
from dataclasses import dataclass

from ...model import Finding, Runtime
from .disk import names_in, read_text, real

MAX_FINDINGS = 10
MAX_OUTPUT = 64 * 1024

# What ipykernel 6 and 7 import on the way up. Built-in and frozen modules cannot be hidden.
_STARTUP_STDLIB = """
    __future__ argparse array ast asyncio base64 bdb binascii bisect bz2 cProfile calendar cmd code
    codeop collections colorsys concurrent configparser contextlib contextvars copy copyreg csv
    ctypes curses dataclasses datetime decimal difflib dis email enum fcntl filecmp fnmatch
    fractions functools getopt getpass gettext glob gzip hashlib heapq hmac html http importlib
    inspect ipaddress json keyword linecache locale logging lzma math mimetypes numbers opcode
    operator pathlib pdb pickle pkgutil platform pprint profile pstats pydoc queue quopri random re
    reprlib resource runpy secrets select selectors shlex shutil signal socket socketserver sqlite3
    ssl string struct subprocess sysconfig tempfile termios textwrap threading timeit token tokenize
    traceback types typing unicodedata urllib uuid warnings weakref xml xmlrpc zipfile zlib
"""
_STARTUP_PACKAGES = """
    IPython asttokens comm dateutil debugpy decorator executing ipykernel ipykernel_launcher jedi
    jupyter_client jupyter_core matplotlib_inline nest_asyncio packaging parso pexpect platformdirs
    prompt_toolkit psutil ptyprocess pure_eval pygments six stack_data tornado traitlets
    typing_extensions wcwidth zmq
"""
_NEEDED = frozenset((_STARTUP_STDLIB + _STARTUP_PACKAGES).split())
_MODULE_FILE = re.compile(r"(\w+)(?:\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))")
_FRAME = re.compile(r'^ *File "(.{1,4096})", line \d+.*(?:\n    +(.*))?', re.MULTILINE)
_ERROR = re.compile(r"^(?:\w+\.)*\w*(?:Error|Exception)\b.*", re.MULTILINE)
_ENDS_THE_PROCESS = re.compile(r"exit\(|quit\(|abort\(|SystemExit|parse_args\(")


@dataclass(frozen=True)
class _Suspect:
    module: str
    path: str  # the file, or the folder of a package
    source: str  # the file that an import runs


def find_shadowing(runtime: Runtime, output: str = "") -> list[Finding]:
    """Return the files that can have caused `output`, with the likeliest first. With no output,
    return the files that hide a module which the kernel imports as it starts."""
    if not runtime.cwd or (runtime.language or "python").lower() != "python":
        return []
    installed = _installed_modules(runtime)
    suspects = [
        suspect
        for suspect in _modules_in(runtime.cwd, _NEEDED | sys.stdlib_module_names | installed)
        if not _is_the_real_one(suspect, runtime)
    ]
    failure = _Failure(output[-MAX_OUTPUT:].replace("\r\n", "\n"))
    blame = {suspect: failure.blame(suspect) for suspect in suspects}
    # Once the output points at one file, the others are bystanders.
    least = 2 if any(weight > 1 for weight in blame.values()) else 1
    blamed = sorted((item for item in suspects if blame[item] >= least), key=lambda s: -blame[s])
    return [_finding(suspect) for suspect in blamed[:MAX_FINDINGS]]


def _installed_modules(runtime: Runtime) -> set[str]:
    folders = [entry for entry in runtime.import_path if not _is_cwd(entry, runtime)]
    return {name.partition(".")[0] for folder in folders for name in names_in(folder)}


def _is_cwd(entry: str, runtime: Runtime) -> bool:
    return real(os.path.join(runtime.cwd or "", entry)) == real(runtime.cwd or "")


def _is_the_real_one(suspect: _Suspect, runtime: Runtime) -> bool:
    """Return whether this is the installed module itself, as when working in site-packages."""
    folder = os.path.dirname(suspect.path)
    in_library = os.path.basename(folder) in ("site-packages", "dist-packages") or all(
        os.path.isfile(os.path.join(folder, name)) for name in ("os.py", "runpy.py")
    )
    return in_library and any(entry and _is_cwd(entry, runtime) for entry in runtime.import_path)


def _modules_in(folder: str, wanted: frozenset[str]) -> list[_Suspect]:
    found = []
    for name in names_in(folder):
        file = _MODULE_FILE.fullmatch(name)
        module = file[1] if file else name
        if module not in wanted or module in ("__main__", "__init__"):
            continue
        path = os.path.join(folder, name)
        # A folder without __init__.py gives way to a real module further down the path.
        source = path if file else os.path.join(path, "__init__.py")
        if os.path.isfile(source):
            found.append(_Suspect(module, path, source))
    return found


class _Failure:
    """This class reads what a kernel wrote as it failed to start."""

    def __init__(self, output: str) -> None:
        self.output = output
        self.frames: list[tuple[str, str]] = _FRAME.findall(output)[-200:]
        self.errors = "\n".join(line[:2000] for line in _ERROR.findall(output)[-5:])

    def blame(self, suspect: _Suspect) -> float:
        """Return 0 if the file cannot be the cause, 1 if it can, and more if it is named."""
        folder, name = os.path.split(suspect.path)
        paths = {suspect.path, os.path.join(real(folder), name)}
        inside = tuple(path + os.sep for path in paths)
        if any(f"({path})" in self.errors or f"'{path}'" in self.errors for path in paths):
            return 6
        if any(path in self.errors for path in inside):
            return 6
        if self._error_is_about(suspect):
            return 5
        for depth, (file, _) in reversed(list(enumerate(self.frames))):
            if file in paths or file.startswith(inside):
                return 3 + depth / len(self.frames)
        if suspect.module not in _NEEDED:
            return 0
        if self.frames or self.errors:
            if self._failing_line_uses(suspect.module):
                return 2
            # A package that swallows an ImportError is left half empty, and fails its user later.
            return 1 if "cannot import name" in self.errors and _was_imported(suspect) else 0
        if self.output.strip():
            return 1 if _ENDS_THE_PROCESS.search(read_text(suspect.source, MAX_OUTPUT)) else 0
        return 1

    def _error_is_about(self, suspect: _Suspect) -> bool:
        module = re.escape(suspect.module)
        return bool(
            re.search(
                rf"module '{module}' has no attribute|'{module}' is not a package"
                # With a path after it, the message has named some other file.
                rf"|cannot import name '\w+' from '{module}'(?! \([/\\A-Z])"
                rf"|No module named '?{module}\.",
                self.errors or self.output,
            )
        )

    def _failing_line_uses(self, module: str) -> bool:
        """Return whether the failing line uses the module, as `class A(enum.Enum)` uses enum."""
        if not self.frames or "No module named" in self.errors:
            return False
        # Other errors come from the module at work, which a stand-in would show as a frame.
        wrong_shape = re.search(r"^(?:Type|Attribute|Import|Name)Error", self.errors, re.MULTILINE)
        uses = re.search(rf"(?<![\w.]){module}[.(]|\bfrom {module}\b", self.frames[-1][1])
        return bool(wrong_shape and uses)


def _was_imported(suspect: _Suspect) -> bool:
    folder, name = os.path.split(suspect.source)
    cached = names_in(os.path.join(folder, "__pycache__"))
    return any(entry.startswith(name.removesuffix("py")) for entry in cached)


def _finding(suspect: _Suspect) -> Finding:
    whose = "Python's own" if suspect.module in sys.stdlib_module_names else "the installed"
    return Finding(
        "shadowing-file",
        f"{suspect.path} hides {whose} module {suspect.module}.",
        {"file": suspect.path, "module": suspect.module},
    )
