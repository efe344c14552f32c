"""The ways in which a kernel runs out of memory, for simulated kills and for real ones."""

import contextlib
import threading

import psutil

MB = 1 << 20
WORK = """\
import numpy as np
def make(): return np.arange(6e6), [np.full(2**17, n) for n in range(20)], {"rate": 0.5}
readings, batches, options = make()"""
WORK_IS_BACK = """\
again = make()
assert (readings == again[0]).all() and options == again[2]
assert len(batches) == 20 and all(map(np.array_equal, batches, again[1]))
del again"""
WORKERS = """\
import multiprocessing
def hog(_):
    held = []
    while True: held.append(np.ones(2**19))
with multiprocessing.get_context("fork").Pool(2) as pool: pool.map(hog, [0, 1])"""
WAYS = {
    "one-array": "huge = np.ones(int(1.5 * LIMIT) // 8)",
    "holding-the-gil": "huge = b'x' * int(1.5 * LIMIT)",
    "growing-list": "rows = []\nwhile True: rows.append(np.ones(2**19))",
    "slow-leak": "import time\nrows = []\nwhile True: rows.append(b'x' * 2**22); time.sleep(0.03)",
    "workers": WORKERS,
}


def used_by(process):
    """The memory of a process and all below it, in which shared pages count once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with (
                contextlib.suppress(OSError, IndexError),
                open(f"/proc/{each.pid}/smaps_rollup") as f,
            ):
                total += 1024 * int(f.read().split("Pss_Anon:")[1].split()[0])
    return total


@contextlib.contextmanager
def enforcing(limit, server, takes_server=False):
    """Kills the server's kernels, and perhaps the server too, once they all pass the limit."""
    process, is_over = psutil.Process(server.process.pid), threading.Event()

    def watch():
        while not is_over.wait(0.005):
            if used_by(process) > limit:
                for each in [process] * takes_server + process.children(recursive=True)[::-1]:
                    with contextlib.suppress(psutil.Error):
                        each.kill()
                return

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
