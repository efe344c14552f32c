"""Real libraries' workers and hangs, with the shipped settings."""

import functools
import http.server
import threading

import pytest

from tests.harness import wait_for
from tests.heavy.test_real_libraries import kernel_with
from tests.monitor.living_helpers import (
    TWO_LOCKS,
    WORK,
    activity,
    activity_with,
    incident_of,
    interrupt,
    kill,
)
from tests.monitor.rescue.helpers import restart

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(2400)]

LIBRARIES = (
    "dask[distributed]", "joblib", "lightgbm", "numba", "pandas", "polars", "requests",
    "scikit-learn", "torch==2.13.0", "tqdm",
)  # fmt: skip
LOADER = """\
import torch
class Rows(torch.utils.data.Dataset):
    def __len__(self): return 8
    def __getitem__(self, i): return {}
list(torch.utils.data.DataLoader(Rows(), num_workers=2))"""
DASK = """\
import distributed
client = distributed.Client(n_workers=1, dashboard_address=None, host="127.0.0.1")
"""


@pytest.mark.parametrize(
    "source",
    [
        "import joblib\njoblib.Parallel(2)(joblib.delayed(work)(i) for i in range(8))",
        LOADER.format("work(i)"),
        f"{DASK}client.submit(work, 3).result()",
    ],
    ids=["joblib", "torch", "dask"],
)
def test_a_librarys_worker_crashes(server, source):
    kernel = kernel_with(server, *LIBRARIES)
    kernel.run(WORK)
    incident, request = incident_of(kernel, source, "worker")
    assert (incident["exit"]["signal"], incident["cell"]["execution_count"]) == ("SIGSEGV", 2)
    assert incident["python_stack"][1] == {"file": "<cell 1>", "line": 4, "function": "work"}
    assert kernel.collect(request).status == "error"
    assert len(server.incidents(kernel_id=kernel.id)) == 1


def test_a_numba_loop_ignores_the_interrupt(server):
    kernel = kernel_with(server, *LIBRARIES)
    kernel.run(
        "import numba\n@numba.njit('i8(f8)')\ndef count(x):\n    turns = 0\n"
        "    while x < 2: x, turns = x / 2, turns + 1\n    return turns\nanswer = 42"
    )
    kernel.submit("count(1.0)")
    activity_with(kernel, "computing in")
    interrupt(kernel)
    hang = server.wait_for_incident(kernel_id=kernel.id)
    assert (hang["diagnosis"]["cause"], hang["cell"]["line"]) == (
        "native-code-ignores-interrupt",
        1,
    )
    assert "answer" in restart(kernel)["restored"]


FORK = "\nimport multiprocessing as m\nwork(0)\nm.get_context('fork').Pool(2).map(work, [1, 2])"
STUCK = {
    "lock-deadlock": f"from tqdm import tqdm; bar = tqdm(total=1)\n{TWO_LOCKS}",
    "fork-deadlock-openmp": "import lightgbm, numpy\nrows = numpy.random.rand(999, 9)\n"
    "def work(_):\n"
    "    lightgbm.train({'num_threads': 2}, lightgbm.Dataset(rows, rows[:, 0]), 2)" + FORK,
    "fork-deadlock": "import polars\n"
    "def work(_): polars.DataFrame({'a': range(99999)}).group_by('a').len()" + FORK,
}
# Those that compute are nice, to leave the others a core.
NICE = "import numpy, os; os.nice(19); rows = numpy.random.rand(9999, 9)\n"
HEALTHY = [
    NICE + "while True: numpy.linalg.svd(rows[:999])",
    NICE + "import pandas\nwhile True: pandas.Series(range(10**6)).astype(str).sort_values()",
    NICE + "from sklearn.ensemble import RandomForestRegressor as Forest\n"
    "while True: Forest(n_jobs=2).fit(rows, rows[:, 0])",
    NICE + "import polars\nwhile True: polars.DataFrame(rows).group_by('column_0').len()",
    NICE + "import lightgbm as l\n"
    "l.train({'num_threads': 2, 'verbose': -1}, l.Dataset(rows, rows[:, 0]), 10**7)",
    "import joblib, time\njoblib.Parallel(2)(joblib.delayed(time.sleep)(900) for _ in range(2))",
    "import time\n" + LOADER.format("time.sleep(900)"),
    f"import time\n{DASK}client.submit(time.sleep, 900).result()",
    "import time, tqdm\nfor _ in tqdm.trange(900): time.sleep(1)",
    "import requests\nrequests.get(SLOW_DOWNLOAD).content",
    "import http.server as h, threading as t\n"
    "server = h.HTTPServer(('127.0.0.1', 0), h.BaseHTTPRequestHandler)\n"
    "thread = t.Thread(target=server.serve_forever, daemon=True); thread.start(); thread.join()",
    "import multiprocessing as m, time\nm.Pool(2).map(time.sleep, [900])",
    "import concurrent.futures as f, time\n"
    "f.ProcessPoolExecutor(2).submit(time.sleep, 900).result()",
    "import subprocess\nsubprocess.run('sleep 900 | cat', shell=True, capture_output=True)",
    "!yes | head -1; false; sleep 900",
    "import asyncio\nawait asyncio.sleep(900)",
    "import threading as t\ndone = t.Event(); t.Timer(900, done.set).start(); done.wait()",
    "input()",
    "import pdb; pdb.set_trace()\nx = 1",
]


class SlowDownload(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.is_over.wait()


def pause_in_the_debugger(kernel):
    def ask(command, **arguments):
        body = {"seq": 1, "type": "request", "command": command, "arguments": arguments}
        sent = kernel.send("debug_request", body, "control")
        reply = kernel.receive(
            lambda each: (
                each["parent_header"].get("msg_id") == sent and each["channel"] == "control"
            )
        )
        return reply["content"].get("body")

    source = "x = 1\nx = 2"
    ask("initialize", clientID="test", adapterID="python", linesStartAt1=True, pathFormat="path")
    ask("attach")
    path = ask("dumpCell", code=source)["sourcePath"]
    ask("setBreakpoints", source={"path": path}, breakpoints=[{"line": 2}])
    ask("configurationDone")
    kernel.submit(source)
    kernel.receive(lambda each: each["content"].get("event") == "stopped")


def test_deadlocks_are_filed_and_twenty_long_cells_are_not(start_server):
    server = start_server()
    site = http.server.ThreadingHTTPServer(("127.0.0.1", 0), SlowDownload)
    site.is_over = threading.Event()
    threading.Thread(target=site.serve_forever, daemon=True).start()
    start = functools.partial(kernel_with, server, *LIBRARIES)
    healthy, stuck = [start() for _ in range(len(HEALTHY) + 1)], {c: start() for c in STUCK}
    try:
        pause_in_the_debugger(healthy[-1])
        for kernel, source in zip(healthy, HEALTHY, strict=False):
            kernel.run(f"SLOW_DOWNLOAD = 'http://127.0.0.1:{site.server_port}'")
            kernel.submit(source)
        for words, kernel in (("workers", healthy[6]), ("reading a socket", healthy[9])):
            activity_with(kernel, words)
        for cause, kernel in stuck.items():
            kernel.submit(STUCK[cause])
        # The others began first, and so have had longer than these need.
        for cause, kernel in stuck.items():
            found = functools.partial(server.incidents, kernel_id=kernel.id)
            (hang,) = wait_for(found, cause, timeout=400)
            assert hang["diagnosis"]["cause"] == cause, hang["diagnosis"]
        print(*(activity(kernel)["summary"] for kernel in healthy), sep="\n")
        assert {kernel.status()["state"] for kernel in healthy} == {"busy"}
        assert {each["kernel"]["id"] for each in server.incidents()} == {
            k.id for k in stuck.values()
        }
    finally:
        site.is_over.set()
        site.shutdown()
        for kernel in (*healthy, *stuck.values()):
            kill(kernel)
