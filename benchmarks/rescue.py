"""How fast variables come back, against pickle through a file in the same run.

python -m benchmarks.rescue
"""

import statistics
import tempfile
import threading
import time

import psutil

from jupyter_kerneldoctor.system.linux.procfs import number_after, read_text
from tests.harness import Home, Server, wait_for
from tests.monitor.rescue.helpers import copy_of, crash

GB, ROUNDS = 1 << 30, 5
ARRAYS = "import numpy\nfor n in range(8): globals()[f'a{n}'] = numpy.random.random(1 << 24)"
THROUGH_A_FILE = """\
import os, pickle, time
began = time.perf_counter()
with open("data.pickle", "wb") as file: pickle.dump([globals()[f"a{n}"] for n in range(8)], file, 5)
with open("data.pickle", "rb") as file: loaded = pickle.load(file)
print(time.perf_counter() - began)
os.remove("data.pickle"); del loaded, file"""


def timed_restore(kernel, incident):
    began = time.perf_counter()
    answer = kernel.server.api("POST", f"kerneldoctor/incidents/{incident['id']}/restore")
    assert not answer["skipped"], answer["skipped"]
    return time.perf_counter() - began


def private_memory(copy, kernel_pid):
    """Of the new kernel, the copy and its workers, with shared pages counted once."""
    try:
        pids = [kernel_pid, copy.pid, *(child.pid for child in copy.children())]
    except psutil.Error:
        return 0
    sizes = (number_after("Pss_Anon:", read_text(f"/proc/{pid}/smaps_rollup")) for pid in pids)
    return 1024 * sum(filter(None, sizes))


def after_a_crash(server, setup):
    kernel = server.kernel()
    incident = crash(kernel, setup)
    kernel.await_next_life(incident)
    return kernel, incident


def warm_memory():
    """A virtual machine's first touch of a page can cost more than the copying that is measured."""
    return len(b"x" * (3 * GB))


def arrays(server):
    ours, pickles = [], []
    for _ in range(ROUNDS):
        kernel, incident = after_a_crash(server, ARRAYS)
        copy = copy_of(kernel)
        warm_memory()
        ours.append(timed_restore(kernel, incident))
        wait_for(lambda copy=copy: not private_memory(copy, 0))
        warm_memory()
        pickles.append(float(kernel.run(THROUGH_A_FILE).stdout))
        kernel.shut_down()
    ours, pickles = statistics.median(ours), statistics.median(pickles)
    print(f"1 GB of arrays: restore {ours:.2f} s, pickle {pickles:.2f} s ({ours / pickles:.2f})")


def peak(server):
    """Apart, since measuring slows the restore."""
    kernel, incident = after_a_crash(server, ARRAYS)
    copy, pid, sizes = copy_of(kernel), kernel.status()["pid"], []
    restoring = threading.Thread(target=timed_restore, args=(kernel, incident))
    alone = private_memory(copy, 0)
    restoring.start()
    while restoring.is_alive():
        sizes.append(private_memory(copy, pid))
    # Samples can miss the last moment, when both hold everything.
    sizes.append(alone + 1024 * number_after("RssAnon:", read_text(f"/proc/{pid}/status")))
    print(f"Peak memory: {max(sizes) / GB:.2f} times the data")
    kernel.shut_down()


def many(server):
    medians = {}
    for count in (1000, 10_000):
        seconds = []
        for _ in range(ROUNDS):
            setup = f"globals().update((f'v{{n}}', [n, str(n)]) for n in range({count}))"
            kernel, incident = after_a_crash(server, setup)
            seconds.append(timed_restore(kernel, incident))
            kernel.shut_down()
        medians[count] = statistics.median(seconds)
    few, lots = medians.values()
    print(f"1,000 variables {few:.2f} s, 10,000 variables {lots:.2f} s ({lots / few:.1f})")


def main():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Home(folder))
        try:
            for measure in (arrays, peak, many):
                measure(server)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
