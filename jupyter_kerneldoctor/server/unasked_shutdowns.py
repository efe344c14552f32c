"""This module tells the shutdowns that a user did not ask for from their own, and saves first."""

import asyncio
import contextlib
import contextvars
import functools
import os
import signal
from concurrent.futures import Future
from typing import Any

from jupyter_server.serverapp import ServerApp

from ..containment import contained
from ..monitor.kernel_monitor import KernelMonitor
from ..monitor.shutdown import Shutdown

_LONGEST_DELAY_SECONDS = 4.5
_IS_CULLING = contextvars.ContextVar("kerneldoctor_is_culling", default=False)


class UnaskedShutdowns:
    def __init__(self, monitor: KernelMonitor, server: ServerApp) -> None:
        self._monitor, self._kernels = monitor, server.kernel_manager
        self._was_signalled = False

    def listen(self) -> None:
        """Call this once the server has set its own signal handlers."""
        # A hub's own spawner begins with SIGINT. Elsewhere, that is the user's Ctrl-C.
        on_a_hub = "JUPYTERHUB_SERVICE_PREFIX" in os.environ
        for number in (signal.SIGTERM, signal.SIGINT) if on_a_hub else (signal.SIGTERM,):
            with contextlib.suppress(ValueError):  # The server is not on the main thread.
                if callable(theirs := signal.getsignal(number)):
                    signal.signal(number, functools.partial(self._on_signal, theirs))
        if hasattr(self._kernels, "cull_kernel_if_idle") and self._kernels.cull_idle_timeout > 0:
            self._hear_culler()

    async def before_server_stops(self) -> None:
        if self._was_signalled:
            await self._save(self._kernels.list_kernel_ids(), "server-stopped")

    def _on_signal(self, theirs: Any, *arguments: object) -> None:
        self._was_signalled = True
        theirs(*arguments)

    def _hear_culler(self) -> None:
        kernels: Any = self._kernels
        cull, shut_down = kernels.cull_kernel_if_idle, kernels.shutdown_kernel

        async def cull_kernel_if_idle(kernel_id: str) -> None:
            before = _IS_CULLING.set(True)
            try:
                await cull(kernel_id)
            finally:
                _IS_CULLING.reset(before)

        async def save_and_shut_down(kernel_id: str, *arguments: Any, **options: Any) -> None:
            await self._save([kernel_id], "culled")
            if kernel_id in kernels and (ending := shut_down(kernel_id, *arguments, **options)):
                await ending

        def shutdown_kernel(*arguments: Any, **options: Any) -> Any:
            return (save_and_shut_down if _IS_CULLING.get() else shut_down)(*arguments, **options)

        vars(kernels).update(
            cull_kernel_if_idle=cull_kernel_if_idle, shutdown_kernel=shutdown_kernel
        )

    async def _save(self, kernel_ids: list[str], why: Shutdown) -> None:
        """A culled kernel's fork goes on writing. A server's may end with its container."""

        async def until(future: "Future[Any]") -> Any:
            return await asyncio.shield(asyncio.wrap_future(future))

        async def save() -> None:
            for steps in await until(self._monitor.save_before_shutdown(kernel_ids, why)):
                await until(steps.begun if why == "culled" else steps.ended)

        with (
            contained("saving variables before a shutdown"),
            contextlib.suppress(asyncio.TimeoutError),
        ):
            if self._monitor.is_open:
                await asyncio.wait_for(save(), _LONGEST_DELAY_SECONDS)
