"""Ends what the trials started. The runner and its parent both do, in case the other dies."""

import contextlib
import os
import shutil

import psutil

MARK_VARIABLE = "KERNELDOCTOR_TRIALS"  # Its value is the trials' own folder, or that of one run.
_ROUNDS, _ENDING_SECONDS = 20, 0.25


def marked_processes(folder: str) -> list[psutil.Process]:
    """Find the trials' processes by their environment, since a child can leave its parent."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            mark = os.path.join(process.environ().get(MARK_VARIABLE, ""), "")
            if process.pid != os.getpid() and mark.startswith(os.path.join(folder, "")):
                found += [process, *process.children(recursive=True)]
    return list(set(found))


def end_processes(folder: str) -> None:
    for _ in range(_ROUNDS):
        if not (processes := marked_processes(folder)):
            return
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, _ENDING_SECONDS / _ROUNDS)


def clean_up(folder: str) -> None:
    end_processes(folder)
    remove_folder(folder)


def remove_folder(folder: str | os.PathLike[str]) -> None:
    """Delete a folder, even if it holds folders that their owner may not enter."""
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
