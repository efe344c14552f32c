"""What cannot work in another process is left out, and the restore names it."""

import shutil

from tests.harness import SEGFAULT
from tests.monitor.rescue.helpers import crash, reasons, restore
from tests.monitor.rescue.twins import kernel_beside

LIVING = """\
import asyncio, sqlite3, subprocess, threading, time
threading.Thread(target=time.sleep, args=[600], name="poller", daemon=True).start()
async def tick(): await asyncio.sleep(600)
ticks = asyncio.ensure_future(tick())
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
db = sqlite3.connect(":memory:"); db.execute("create table t (x)")"""


def test_descriptors_and_processes(kernel):
    setup = """\
import multiprocessing, os, psutil, socket, tempfile
near, far = multiprocessing.Pipe()
number, path = tempfile.mkstemp(); os.remove(path)
class Log:
    def __init__(self): self.fd = os.open(os.devnull, os.O_WRONLY); self.lines = 3
log, me, pair, count = Log(), psutil.Process(), {"socket": socket.socket()}, number + 0"""
    answer = restore(kernel, crash(kernel, setup))
    assert sorted(reasons(answer)) == ["far", "log", "me", "near", "number", "pair['socket']"]
    assert "file descriptor" in reasons(answer)["near"] and "process" in reasons(answer)["me"]
    assert not any(each["held"] for each in answer["skipped"])


def test_a_temporary_folder_that_is_gone(server):
    kernel = kernel_beside(server, {})
    incident = crash(kernel, "import tempfile; scratch = tempfile.TemporaryDirectory(dir='.')")
    shutil.rmtree(next(kernel.folder.glob("tmp*")))
    assert "has been removed" in reasons(restore(kernel, incident))["scratch"]


def test_threads_tasks_subprocesses_and_tables_are_named(server, kernel):
    kernel.run(LIVING)
    before = server.api("POST", f"kerneldoctor/kernels/{kernel.id}/copy")["reset"]
    server.api("DELETE", f"kerneldoctor/kernels/{kernel.id}/copy")
    after = restore(kernel, kernel.die(SEGFAULT))["reset"]
    for said in (before, after):
        assert [each.rpartition(": ")[2] for each in said] == [
            "SQLite.",
            "poller.",
            "tick.",
            "cat.",
        ]


def test_a_working_folder_that_is_gone(server):
    kernel = kernel_beside(server, {"run/x": ""})
    incident = crash(kernel, "%cd run\nanswer = 42")
    shutil.rmtree(kernel.folder / "run")
    assert "run is gone" in restore(kernel, incident)["reset"][0]


def test_a_with_block_that_the_crash_cut_short_does_not_last(kernel):
    setup = "import ctypes, numpy as np, pandas as pd"
    fatal = "with np.errstate(all='raise'), pd.option_context('display.max_rows', "
    fatal += "1): ctypes.string_at(0)"
    assert "display.max_rows" in restore(kernel, crash(kernel, setup, fatal))["reset"][0]
    kernel.run("assert (np.geterr()['over'], pd.options.display.max_rows) == ('warn', 60)")


def test_nothing_is_imported_that_the_kernel_had_not(kernel):
    restore(kernel, crash(kernel))
    kernel.run("import sys; assert not {'numpy', 'pandas', 'matplotlib'} & set(sys.modules)")
