"""The one thing that we ever do to a living kernel, and only if the memory guard is on."""

import asyncio
from collections.abc import Callable

from jupyter_client.manager import KernelManager
from jupyter_core.utils import ensure_async

from ..containment import contained


def interrupter(manager: KernelManager) -> Callable[[], None]:
    """Interrupts as the stop button does. Made on the event loop, and called from any thread."""
    loop = asyncio.get_running_loop()

    async def interrupt() -> None:
        with contained("interrupting a cell"):
            if manager.has_kernel:
                await ensure_async(manager.interrupt_kernel())

    def from_any_thread() -> None:
        if loop.is_running():
            asyncio.run_coroutine_threadsafe(interrupt(), loop)

    return from_any_thread
