"""How fast variables are saved and come back, against a plain file in the same run.

python -m benchmarks.rescue [GIGABYTES...]
"""

import statistics
import sys
import tempfile
import time

from jupyter_kerneldoctor.system.linux.procfs import number_after, read_text
from tests.harness import Home, Server

GB, ROUNDS = 1 << 30, 5
ARRAYS = "import numpy\nfor n in range({}): globals()[f'a{{n}}'] = numpy.full(1 << 24, n + 0.5)"
WRITE = """\
import pickle, time
began = time.perf_counter()
with open("data.pickle", "wb") as file:
    pickle.dump([v for k, v in globals().items() if k[0] in "av" and k[1:].isdigit()], file, 5)
print(time.perf_counter() - began); del began, file"""
LOAD = """\
import os, pickle, time
began = time.perf_counter()
with open("data.pickle", "rb") as file: loaded = pickle.load(file)
print(time.perf_counter() - began); os.remove("data.pickle")"""


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def warm_memory(size):
    """A virtual machine's first touch of a page can cost more than the copying that is measured."""
    return len(b"x" * int(size))


def memory(kernel, name):
    return 1024 * number_after(name, read_text(f"/proc/{kernel.status()['pid']}/status"))


def one_round(server, setup, size):
    """Returns the seconds of a save, a plain write, a restore and a load, and the peak memory."""
    kernel = server.kernel()
    route = f"kerneldoctor/kernels/{kernel.id}"

    def restart():
        server.api("POST", f"kernels/{kernel.id}/restart")
        kernel.socket.shutdown()
        kernel.connect()
        warm_memory(size)

    kernel.run(setup)
    warm_memory(size)
    write = float(kernel.run(WRITE).stdout)
    restart()
    load = float(kernel.run(LOAD).stdout)
    restart()
    kernel.run(setup)
    warm_memory(size)
    save = timed(lambda: server.api("POST", f"{route}/copy"))
    restart()
    restore = timed(lambda: server.api("POST", f"{route}/restore"))
    peak = memory(kernel, "VmHWM:")
    server.api("DELETE", f"{route}/copy")
    kernel.shut_down()
    return save, write, restore, load, peak


def measure(server, title, setup, size=0, rounds=ROUNDS):
    results = [one_round(server, setup, size) for _ in range(rounds)]
    save, write, restore, load, peak = map(statistics.median, zip(*results, strict=True))
    print(
        f"{title}: save {save:.2f} s, plain write {write:.2f} s ({save / write:.2f}); "
        f"restore {restore:.2f} s, pickle.load {load:.2f} s ({restore / load:.2f}); "
        + (f"peak {peak / size:.3f} times the data" if size else f"peak {peak >> 20} MB"),
        flush=True,
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Home(folder))
        try:
            for gigabytes in map(int, sys.argv[1:] or (1, 10)):
                setup, rounds = ARRAYS.format(8 * gigabytes), ROUNDS if gigabytes == 1 else 1
                measure(server, f"{gigabytes} GB of arrays", setup, gigabytes * GB, rounds)
            for count in (1000, 10_000, 100_000):
                setup = f"globals().update((f'v{{n}}', [n, str(n)]) for n in range({count}))"
                measure(server, f"{count:,} variables", setup, rounds=1 if count > 10_000 else 3)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
