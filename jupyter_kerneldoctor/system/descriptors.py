"""These functions read from file descriptors without blocking."""

import os
import select
import sys

_READ_BYTES = 65536


def poll(descriptor: int, seconds: float | None) -> int:
    """Wait for input, and return the events. Unlike select(), this works past descriptor 1023.
    On Windows it takes only a socket."""
    if sys.platform == "win32":
        return len(select.select([descriptor], [], [], seconds)[0])
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return sum(state for _, state in poller.poll(None if seconds is None else seconds * 1000))


def read_available(descriptor: int, most_reads: int = 64) -> tuple[bytes, bool]:
    """Return what can be read without waiting, and whether the end of the file was reached."""
    pieces: list[bytes] = []
    while len(pieces) < most_reads and poll(descriptor, 0):
        try:
            pieces.append(os.read(descriptor, _READ_BYTES))
        except ConnectionError:
            pieces.append(b"")
        if not pieces[-1]:
            break
    return b"".join(pieces), pieces[-1:] == [b""]
