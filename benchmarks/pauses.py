"""How much of its time a job that lives near its memory limit is paused for saves.

python -m benchmarks.pauses [SECONDS]
"""

import itertools
import sys
import tempfile
import threading
import time

import psutil

from tests.harness import Home, Server

LIMIT = 2000 << 20
SAME_SAVE_SECONDS = 0.1
SETUP = "import numpy as np, time\nweights = np.ones(500 << 17)"
# All data changes in each step, so each save has to write all of it.
STEP = "weights += 1; np.ones(1200 << 17); time.sleep(0.2)"


def one_long_cell(kernel, end):
    kernel.submit(f"while time.time() < {end}: {STEP}")
    time.sleep(end - time.time())


def one_cell_again_and_again(kernel, end):
    while time.time() < end:
        kernel.run(STEP)


def new_cells(kernel, end):
    for number in itertools.takewhile(lambda _: time.time() < end, itertools.count()):
        kernel.run(f"step = {number}; {STEP}")


def pauses_of(process, job):
    """Returns the start and the end of each time in which the system shows it as stopped."""
    pauses = []
    job.start()
    while job.is_alive():
        began = time.time()
        time.sleep(0.002)
        if process.status() == psutil.STATUS_STOPPED:
            is_same = pauses and began - pauses[-1][1] < SAME_SAVE_SECONDS
            pauses.append((pauses.pop()[0] if is_same else began, time.time()))
    return pauses


def measure(server, work, seconds):
    kernel = server.kernel()
    kernel.run(SETUP)
    end = time.time() + seconds
    job = threading.Thread(target=work, args=(kernel, end))
    no_pause = (end - seconds, end - seconds)
    first, *later = pauses_of(psutil.Process(kernel.status()["pid"]), job) or [no_pause]
    share = sum(stop - start for start, stop in later) / (end - first[1])
    print(f"{work.__name__}: first {first[1] - first[0]:.2f} s, then {len(later)}, {share:.1%}")
    kernel.shut_down()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Home(folder), env={"MEM_LIMIT": str(LIMIT)})
        try:
            for each in (one_long_cell, one_cell_again_and_again, new_cells):
                measure(server, each, float(sys.argv[1]) if sys.argv[1:] else 120)
        finally:
            server.stop()
