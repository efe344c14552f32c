"""The memory guard interrupts a cell through this module. Nothing else interrupts a kernel."""

import asyncio
from collections.abc import Callable

from jupyter_client.manager import KernelManager
from jupyter_core.utils import ensure_async

from ..containment import contained


def interrupter(manager: KernelManager) -> Callable[[], None]:
    """Return a function that interrupts like the stop button, and works from any thread."""
    loop = asyncio.get_running_loop()

    async def interrupt() -> None:
        with contained("interrupting a cell"):
            if manager.has_kernel:
                await ensure_async(manager.interrupt_kernel())

    def from_any_thread() -> None:
        if loop.is_running():
            asyncio.run_coroutine_threadsafe(interrupt(), loop)

    return from_any_thread
