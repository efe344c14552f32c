"""The probe writes lines of JSON to a ring, and never waits for the server. A Unix socket passes
descriptors, and tells the server when there is something to read."""

from __future__ import annotations

import array
import collections
import ctypes
import functools
import json
import os
import socket
import struct
import sys
from time import monotonic
from typing import Any, Callable, Sequence

from .failures import describe_failure, raise_if_users
from .protocol import QUIET_SECONDS, EventName
from .rings import EventRing, create_shared_memory

if sys.platform == "win32":
    import msvcrt

_CONNECT_SECONDS = 2
_MOST_DESCRIPTORS = 8
_MOST_WAITING_LINES = 1000
_NO_WAIT_NO_SIGPIPE = sum(getattr(socket, name, 0) for name in ("MSG_DONTWAIT", "MSG_NOSIGNAL"))
_ONE_BYTE = ctypes.c_size_t(1)
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def send_bytes(link: socket.socket, data: bytes, descriptors: Sequence[int]) -> None:
    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))
    link.sendmsg([data], [rights] if descriptors else [])


def send_with_descriptors(link: socket.socket, message: object, descriptors: Sequence[int]) -> None:
    send_bytes(link, json.dumps(message).encode() + b"\n", descriptors)


def receive_bytes(link: socket.socket) -> tuple[bytes, list[int]]:
    """Return the next bytes and their descriptors. The system ends a read at a byte that carries
    descriptors."""
    descriptors = array.array("i")
    room = socket.CMSG_SPACE(_MOST_DESCRIPTORS * descriptors.itemsize)
    data, extras, _, _ = link.recvmsg(65536, room, getattr(socket, "MSG_CMSG_CLOEXEC", 0))
    for _, _, packed in extras:
        descriptors.frombytes(packed)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return data, list(descriptors)


def receive_with_descriptors(link: socket.socket) -> tuple[Any, list[int]]:
    """Return the first line of JSON and its descriptors. Any bytes after that line are dropped."""
    data, descriptors = (b"", []) if sys.platform == "win32" else receive_bytes(link)
    while b"\n" not in data:
        more = link.recv(65536)
        if not more:
            raise ConnectionError("the other side hung up")
        data += more
    message = json.loads(data.partition(b"\n")[0])
    if sys.platform == "win32":  # The sender has copied them into this process.
        descriptors = [msvcrt.open_osfhandle(each, os.O_NOINHERIT) for each in message["handles"]]
    return message, descriptors


def peer_pid(link: socket.socket) -> int | None:
    """Return the pid of the other end in this process's namespace, or None outside Linux."""
    if not hasattr(socket, "SO_PEERCRED"):
        return None
    credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    return int(struct.unpack("3i", credentials)[0]) or None


class EventChannel:
    """`call` tells the server that there is something to read, and never waits."""

    def __init__(self, memory: memoryview, call: Callable[[], None]) -> None:
        self.memory, self._call = memory, call
        self.open = True
        self._ring = EventRing(memory)
        self._waiting: collections.deque[bytes] = collections.deque(maxlen=_MOST_WAITING_LINES)
        self._writers: set[object] = set()
        self._called_at = 0.0

    def send(self, event: str, **fields: object) -> None:
        if not self.open:
            return
        fields["event"] = event
        self._waiting.append((_encode(fields) + "\n").encode("utf-8", "surrogatepass"))
        self._write_waiting()
        now = monotonic()
        if now - self._called_at > QUIET_SECONDS:
            self._call()
            self._called_at = now

    def _write_waiting(self) -> None:
        """Write the queued lines, or leave them to a writer that is already at work. This takes no
        lock: a signal handler, a finalizer or a fork can come here in the middle of a write, and
        would wait for ever."""
        writer = object()
        while self._waiting and not self._writers:
            try:
                self._writers.add(writer)
                while len(self._writers) == 1 and self._waiting:
                    self._ring.write(self._waiting.popleft())
            finally:
                self._writers.discard(writer)

    def contained(self, function: Callable[..., None]) -> Callable[..., None]:
        """Send the function's failures to the server's log, never to the notebook."""

        @functools.wraps(function)
        def run(*arguments: object) -> None:
            try:
                function(*arguments)
            except (MemoryError, RecursionError):
                pass  # The kernel's trouble, not a fault of ours.
            except Exception as error:
                raise_if_users(error)
                self.send(EventName.FAILURE, text=describe_failure(error))

        return run


class Channel(EventChannel):
    def __init__(self, address: str) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.settimeout(_CONNECT_SECONDS)
            self.socket.connect(address)
            self.socket.settimeout(None)
            self._memory_descriptor, memory = create_shared_memory()
        except Exception:
            self.socket.close()
            raise
        super().__init__(memory, self._call_server)
        # With the GIL kept: handing it to ipykernel's threads would slow a brief cell.
        self._send = ctypes.PyDLL(None).send
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def _call_server(self) -> None:
        """Wake the server. A failure means that it has been woken already, or has gone."""
        self._send(self.socket.fileno(), b"!", _ONE_BYTE, _NO_WAIT_NO_SIGPIPE)

    def _leave_to_parent(self) -> None:
        # Not closed: in a child's child, the number may belong to a file of the user's.
        self.open = False
        self.socket.detach()

    def introduce(self, hello: object, descriptors: Sequence[int]) -> None:
        send_with_descriptors(self.socket, hello, [self._memory_descriptor, *descriptors])
        os.close(self._memory_descriptor)

    def give_up(self, error: Exception) -> None:
        """Tell the server of the failure, in place of the introduction."""
        self.open = False
        with self.socket:
            send_with_descriptors(self.socket, {"failure": describe_failure(error)}, [])
