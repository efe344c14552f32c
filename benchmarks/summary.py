"""The time and memory of `summary` as a log grows: python -m benchmarks.summary"""

import os
import subprocess
import sys
import tempfile
import time

from jupyter_kerneldoctor.incidents.fleet.record import Record, line_of

NOISE = "[I 2026-01-05 09:00:00.000 ServerApp] 200 GET /user/a/api/kernels (a@10.0.0.1) 2ms\n"


def measure(lines, incidents):
    with tempfile.NamedTemporaryFile("w") as log:
        for at in range(incidents):
            record = Record(str(at), "2026-01-05T09:00:00Z", "death", f"c{at % 40}", f"u{at % 999}")
            log.write(NOISE * (lines // incidents - 1) + f"[W ServerApp] {line_of(record)}\n")
        log.flush()
        command = [sys.executable, "-m", "jupyter_kerneldoctor", "summary", log.name]
        start = time.perf_counter()
        usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
        return time.perf_counter() - start, usage.ru_maxrss / 1024


if __name__ == "__main__":
    for size in ((100_000, 1000), (1_000_000, 1000), (1_000_000, 10_000)):
        seconds, megabytes = min(measure(*size) for _ in range(3))
        print(f"{size[0]:,} lines, {size[1]:,} incidents: {seconds:.2f} s, {megabytes:.0f} MB")
