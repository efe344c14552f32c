import contextlib
from pathlib import Path

import psutil

from jupyter_kerneldoctor.probe.protocol import FORK_NAME
from tests.harness import SEGFAULT, wait_for


def crash(kernel, setup="answer = 42", fatal=SEGFAULT):
    kernel.run(setup)
    return kernel.die(fatal)


def ask_to_restore(kernel, incident, **body):
    route = f"api/kerneldoctor/incidents/{incident['id']}/restore"
    return kernel.server.request("POST", route, json=body or None)


def restore(kernel, incident, **body):
    """The route's answer. The kernel is then ready for cells."""
    answer = ask_to_restore(kernel, incident, **body)
    assert answer.ok, answer.text
    kernel.await_next_life(incident)
    return answer.json()


def restart(kernel):
    answer = kernel.server.api("POST", f"kerneldoctor/kernels/{kernel.id}/restart")
    kernel.socket.shutdown()
    kernel.connect()
    return answer


def reasons(answer):
    return {each["name"]: each["reason"] for each in answer["skipped"]}


def rescue_of(server, incident):
    return server.api("GET", f"kerneldoctor/incidents/{incident['id']}")["rescue"]


def saved(server, incident):
    """The incident's `rescue`, once its save has been written."""
    wait_for(lambda: not rescue_of(server, incident)["saving"], "the end of the save")
    return rescue_of(server, incident)


def folder_of(incident):
    return Path(incident["rescue"]["save"])


def writers_of(folder):
    """The processes that are writing a save, oldest first."""

    def is_writer(process):
        files = process.info["name"] == FORK_NAME and process.as_dict(["open_files"])["open_files"]
        return any(each.path == str(folder / "index") for each in files or ())

    found = []
    for process in psutil.process_iter(["name"]):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] * is_writer(process)
    return found


def waiting_for(gate):
    """Code for a variable `slow`, the largest, whose saving waits until the file `gate` exists."""
    return f"""\
import os, signal, time
class Slow:
    def __init__(self): self.ballast = bytes(50_000_000)
    def __reduce__(self):
        while not os.path.exists({str(gate)!r}): signal.alarm(60); time.sleep(0.02)
        return list, ()
slow = Slow()"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
