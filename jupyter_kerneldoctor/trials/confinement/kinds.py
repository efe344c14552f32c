"""The ways to confine a trial: what each puts before the command, and what it tells the user."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...system.child_process import python_command
from .folder_copy import copy_folder, file_versions
from .linux import harmless_devices
from .mounts import Mount, MountPlan, replaced_in_layers

_NETWORK_ERROR = re.compile(
    r"(?i)Network is unreachable|Connection ?refused|name resolution|gaierror|ConnectionError"
    r"|URLError|could not connect|failed to connect|Name or service not known"
)
_WRITE_ERROR = re.compile(
    r"(?i)Permission ?(?:denied|Error)|not permitted|Read-?only|too large for defined data type"
    r"|cross-device link"
)


@dataclass(frozen=True)
class Setup:
    """How to start one run. `variables` go on top of the kernel's own. After the run,
    `changed_files` names the user's files that it would have overwritten or deleted."""

    prefix: list[str]
    cwd: str
    variables: Mapping[str, str] = field(default_factory=dict)
    changed_files: Callable[[], Iterable[str]] = tuple


class Confinement:
    """This base confines nothing."""

    is_confining = False
    _limit_on_writes = ""

    def __init__(self, cwd: str, has_network: bool = True) -> None:
        self._cwd, self._has_network = cwd, has_network

    def set_up(self, folder: Path) -> Setup:
        """Prepare one run. It may write in `folder / "scratch"`, which exists."""
        return Setup([], self._cwd, {"TMPDIR": str(folder / "scratch")})

    def describe(self) -> list[str]:
        return [f"It runs in {self._cwd}, on a new kernel each time."]

    def explain(self, error: str) -> str:
        """Say how the confinement may have caused an error. With no error, name all its limits."""
        sentences = []
        if self._limit_on_writes and (not error or _WRITE_ERROR.search(error)):
            sentences.append(self._limit_on_writes)
        if not self._has_network and (not error or _NETWORK_ERROR.search(error)):
            sentences.append("A trial has no network unless you allow it, with --network.")
        if sentences:
            sentences.insert(0, "This is probably why:" if error else "This may be why:")
        return " ".join(sentences)

    def _describe_reach(self) -> str:
        if self._has_network:
            return "It may use the network, so whatever the code sends is really sent, many times."
        return "It cannot reach the network, or your other programs."


class Namespaces(Confinement):
    is_confining = True
    _limit_on_writes = (
        "A trial cannot change a file that another user or group owns, or one on some network "
        "and removable disks."
    )

    def __init__(self, cwd: str, has_network: bool, plan: MountPlan) -> None:
        super().__init__(cwd, has_network)
        self._plan = plan

    def set_up(self, folder: Path) -> Setup:
        mounts = self._plan.with_new_layers(folder / "layers")

        def changed_files() -> Iterator[str]:
            for path in replaced_in_layers(mounts):
                # Elsewhere, hidden folders hold the caches and settings of Jupyter and libraries.
                if path.is_relative_to(self._cwd) or "/." not in str(path):
                    yield str(path)

        return Setup(self._prefix(folder, mounts), self._cwd, changed_files=changed_files)

    def describe(self) -> list[str]:
        reads = "It can read your files, and whatever it writes or deletes is thrown away."
        return [*super().describe(), f"{reads} {self._describe_reach()}"]

    def _prefix(self, folder: Path, mounts: list[Mount]) -> list[str]:
        (root := folder / "root").mkdir()
        settings = {"mounts": mounts, "root": str(root), "network": self._has_network}
        return _program("namespace", folder, settings)


class Bubblewrap(Namespaces):
    """Some systems, such as Ubuntu, allow namespaces only to this program. It needs 0.11."""

    def __init__(self, cwd: str, has_network: bool, plan: MountPlan, program: str) -> None:
        super().__init__(cwd, has_network, plan)
        self._program = program

    def _prefix(self, folder: Path, mounts: list[Mount]) -> list[str]:
        words = [self._program, "--die-with-parent", "--unshare-pid", "--unshare-ipc"]
        words += [] if self._has_network else ["--unshare-net"]
        if os.geteuid() == 0:
            words += ["--cap-drop", "ALL"]
            for capability in ("CHOWN", "DAC_OVERRIDE", "FOWNER", "SYS_PTRACE"):
                words += ["--cap-add", f"CAP_{capability}"]
        for kind, source, target, layer in mounts:
            if kind == "overlay":
                words += ["--overlay-src", source]
                words += ["--overlay", f"{layer}/upper", f"{layer}/work", target]
            else:
                words += ["--ro-bind", source, target]
            if target == "/":
                words += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"]
                for device in harmless_devices():
                    words += ["--dev-bind", device, device]
        return [*words, "--chdir", "/", "--"]


class Landlock(Confinement):
    is_confining = True
    _limit_on_writes = (
        "This system forbids namespaces, so a trial can write only in its scratch folder, which "
        "has a copy of the small files in the notebook's folder. A write anywhere else fails, as "
        "do multiprocessing's locks, which are files in /dev/shm."
    )

    def set_up(self, folder: Path) -> Setup:
        scratch = folder / "scratch"
        (temporary := scratch / "tmp").mkdir()
        cwd = copy_folder(Path(self._cwd).resolve(), scratch / "copy")
        settings = {"scratch": str(scratch), "network": self._has_network}
        variables = {"TMPDIR": str(temporary), "PWD": str(cwd)}
        before = file_versions(cwd) if cwd.is_relative_to(scratch) else {}

        def changed_files() -> Iterator[str]:
            after = file_versions(cwd) if before else {}
            changed = (name for name, version in before.items() if after.get(name) != version)
            return (os.path.join(self._cwd, name) for name in changed)

        return Setup(_program("landlock", folder, settings), str(cwd), variables, changed_files)

    def describe(self) -> list[str]:
        reads = "It can read your files, but a write outside that copy fails."
        return [
            f"It runs in a throw-away copy of {self._cwd}, on a new kernel each time.",
            f"{reads} {self._describe_reach()}",
        ]


def _program(name: str, folder: Path, settings: object) -> list[str]:
    (file := folder / "confinement.json").write_text(json.dumps(settings))
    return [*python_command(f"{__package__}.{name}"), str(file)]
