"""This module sends a kernel a message of our own, which waits its turn behind the user's cells."""

import contextlib
from collections.abc import Iterator
from typing import Any, cast

import zmq
from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import KernelConnectionInfo

from ...serial import Json


@contextlib.contextmanager
def shell_message(context: "zmq.Context[Any]", connection: Json, kind: str) -> Iterator[None]:
    """Send a message, which is dropped if it has not been delivered when the block ends."""
    client = BlockingKernelClient(context=context)
    client.load_connection_info(cast(KernelConnectionInfo, connection))
    link = client.connect_shell()
    try:
        client.session.send(link, kind, {})
        yield
    finally:
        link.close(linger=0)
