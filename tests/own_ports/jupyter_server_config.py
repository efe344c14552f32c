"""Gives the kernels of each pytest-xdist worker ports that no other worker picks.

Jupyter chooses a kernel's ports well before the kernel binds them, and keeps them over a restart.
A server beside it can take one meanwhile, about once in 400 starts, with us or without.
"""

import contextlib
import os
import random
import socket

from jupyter_client.connect import LocalPortCache

FIRST, EACH, RANGES = 11_000, 3_000, 7  # below those that the system hands out


def find_available_port(cache, ip):
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    first = FIRST + worker % RANGES * EACH
    for port in random.SystemRandom().sample(range(first, first + EACH), 100):
        if port not in cache.currently_used_ports:
            with contextlib.suppress(OSError), socket.socket() as trial:
                trial.bind((ip, port))
                cache.currently_used_ports.add(port)
                return port
    raise OSError(f"no free port on {ip}")


if "PYTEST_XDIST_WORKER" in os.environ:
    LocalPortCache.find_available_port = find_available_port
