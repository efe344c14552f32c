"""Other versions of packages, in a folder that goes ahead of the kernel's environment."""

import importlib.util
import json
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from ..diagnosis.shell import command_of, quote
from ..model import Runtime
from ..system.child_process import Child, last_lines
from ..system.installs.disk import read_text
from ..system.installs.packages import Package, normalise
from .refusal import Cancelled

_RESOLVING_SECONDS, _INSTALLING_SECONDS = 300, 1800
_PIN = re.compile(r"[a-z0-9][a-z0-9-]*==[\w.!+]+")


class Unavailable(Exception):
    pass


def why_not_replaceable(package: Package, runtime: Runtime) -> str | None:
    if package.installer == "conda":
        prefix = quote(runtime.prefix or "", runtime.os)
        return (
            f"conda installed {package.name}, and cannot lay another version over it. Make a copy "
            f"with `conda create --name trial --clone {prefix}`, and install other versions there."
        )
    if package.read("direct_url.json"):  # An index may have a stranger's package of that name.
        return f"{package.name} was installed from a file or an address, not from an index."
    return None


class Installer:
    """Fetches wheels with the environment's own pip, or uv, and the user's configuration."""

    def __init__(self, runtime: Runtime, folder: Path, cancelled: threading.Event) -> None:
        self._runtime, self._folder, self._cancelled = runtime, folder, cancelled
        self._python = runtime.interpreter or ""

    def resolve(self, requirement: str) -> tuple[str, ...]:
        """Return each package, with its version, that installing this would add or replace."""
        if self._runtime.needs_uv:
            output = self._run(["--dry-run", requirement], _RESOLVING_SECONDS)
            pairs = re.findall(r"^ \+ (\S+)==(\S+)", output, re.MULTILINE)
        else:
            report = self._folder / "report.json"
            self._run(["--dry-run", "--report", str(report), requirement], _RESOLVING_SECONDS)
            added = json.loads(read_text(str(report), 50 << 20) or "{}").get("install", ())
            pairs = [(each["metadata"]["name"], each["metadata"]["version"]) for each in added]
        pins = tuple(f"{normalise(name)}=={version}" for name, version in pairs)
        if not pins or not all(map(_PIN.fullmatch, pins)):
            raise Unavailable("No other version fits.")
        return pins

    def download(self, pins: Sequence[str]) -> str:
        packages = tempfile.mkdtemp(prefix="packages-", dir=self._folder)
        compiled = ["--compile-bytecode"] * self._runtime.needs_uv
        self._run(["--target", packages, "--no-deps", *compiled, *pins], _INSTALLING_SECONDS)
        return packages

    def command(self, pins: Sequence[str]) -> str:
        words = [self._python, "-m", "pip", "install"]
        if self._runtime.needs_uv:
            words = ["uv", "pip", "install", "--python", self._python]
        return command_of([*words, *pins], self._runtime.os)

    def _run(self, arguments: list[str], seconds: float) -> str:
        env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1"}
        env["TMPDIR"] = str(self._folder)
        argv = [*self._tool(), "--only-binary", ":all:", *arguments]
        deadline = time.monotonic() + seconds
        try:
            with Child(argv, env, self._runtime.cwd or "") as child:
                while not (ending := child.wait(0.1)) and time.monotonic() < deadline:
                    if self._cancelled.is_set():
                        raise Cancelled
        except OSError as error:
            raise Unavailable(f"The installer cannot be started: {error}") from None
        if not ending or ending.code != 0:
            said = " ".join(last_lines(child.output, 2)) if ending else "It took too long."
            raise Unavailable(f"It could not be fetched. {said}")
        return child.output

    def _tool(self) -> list[str]:
        if not self._runtime.needs_uv:
            options = ["--no-input", "--no-user", "--disable-pip-version-check", "--retries", "1"]
            return [self._python, "-m", "pip", "install", *options]
        has_module = not shutil.which("uv") and importlib.util.find_spec("uv")
        uv = [sys.executable, "-m", "uv"] if has_module else ["uv"]
        return [*uv, "pip", "install", "--python", self._python]
