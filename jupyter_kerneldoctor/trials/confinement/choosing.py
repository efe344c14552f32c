"""Finds the best confinement that really works on this system, by trying each."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ..leftovers import remove_folder
from .kinds import Bubblewrap, Confinement, Landlock, Namespaces
from .mounts import MountPlan

_TEST_SECONDS = 60
# It must be able to write its own file and to reach itself. The file outside must survive it.
_TEST = """
import contextlib, os, socket, sys
open(sys.argv[1], "w").close()
with contextlib.suppress(PermissionError):
    os.remove(sys.argv[2])
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
"""


def best_confinement(
    folder: Path, cwd: str, has_network: bool, work_places: list[str]
) -> Confinement | None:
    """`folder` is the trials' own. `work_places` are other folders that the kernel used."""
    if sys.platform != "linux":
        return None
    candidates = _candidates(folder, cwd, has_network, work_places)
    return next((each for each in candidates if _works(each, folder)), None)


def _candidates(
    folder: Path, cwd: str, has_network: bool, work_places: list[str]
) -> Iterator[Confinement]:
    try:
        plan = MountPlan(folder / "frame", [cwd, str(folder), "/var/tmp", sys.prefix, *work_places])
    except OSError:
        pass
    else:
        if program := shutil.which("bwrap"):
            yield Bubblewrap(cwd, has_network, plan, program)
        yield Namespaces(cwd, has_network, plan)
    yield Landlock(cwd, has_network)


def _works(confinement: Confinement, folder: Path) -> bool:
    run, outside = folder / "run", folder / "outside"
    (run / "scratch").mkdir(parents=True)
    outside.touch()
    try:
        test = [sys.executable, "-I", "-S", "-c", _TEST, f"{run}/scratch/inside", str(outside)]
        ending = subprocess.run(
            [*confinement.set_up(run).prefix, *test], capture_output=True, timeout=_TEST_SECONDS
        )
        return ending.returncode == 0 and outside.exists()
    except (OSError, subprocess.TimeoutExpired):
        return False
    finally:
        remove_folder(run)
