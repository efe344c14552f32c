"""A watchdog ends a dying kernel if the monitor and the probe both fall silent. It is a process of
its own, so it does that even if the server has been killed or suspended."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

from ..probe.protocol import SILENT_HOLD_SECONDS

# The signal is sent twice, in case a handler that works once has not been entered yet.
_PROGRAM = f"""\
import os, select, sys, time
if os.read(0, 1):
    while select.select([0], [], [], {SILENT_HOLD_SECONDS})[0] and os.read(0, 4096): pass
    for _ in range(2): os.kill(int(sys.argv[1]), int(sys.argv[2])); time.sleep(1)"""


@contextlib.contextmanager
def watchdog(pid: int, signal_number: int) -> Iterator[int]:
    """Yield a pipe. The first byte that is written to it arms the watchdog, and each further one
    starts its time again."""
    command = [sys.executable, "-IS", "-c", _PROGRAM, str(pid), str(int(signal_number))]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as process:
        assert process.stdin
        yield process.stdin.fileno()
        process.kill()  # After a failure of ours, the closing of the pipe makes it act.
