"""These routes keep and restore variables, and turn the memory guard on or off."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from jupyter_core.paths import jupyter_config_dir
from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.config_manager import BaseJSONConfigManager
from tornado import web

from ..incidents import rescue_reasons
from ..monitor.rescue.copy import NoCopy
from ..serial import Json
from .handlers import Handler, Refusal, refusing_overload

T = TypeVar("T")
Method = TypeVar("Method")
# Jupyter's own rights, beside ours. Rebuilding objects runs code in the kernel.
may_run_code: Callable[[Method], Method] = authorized(action="execute", resource="kernels")
_may_restart: Callable[[Method], Method] = authorized(action="write", resource="kernels")
_CONFIG_NAME = "jupyter_kerneldoctor_config"
_COPY_LOOKS, _COPY_LOOK_SECONDS = 200, 0.05


class RescueHandler(Handler):
    async def rescuing(self, work: Callable[[], T]) -> T:
        try:
            with refusing_overload():
                return await asyncio.wrap_future(self.monitor.rescuer.submit(work))
        except NoCopy as reason:
            raise Refusal(409, str(reason)) from None

    @may_run_code
    async def restore(self, kernel_id: str, incident_id: str | None = None) -> None:
        manager = self.manager(kernel_id)
        self.reply(
            await self.rescuing(
                lambda: self.monitor.rescuer.restore(kernel_id, manager, incident_id)
            )
        )

    async def copy(self, kernel_id: str) -> bool:
        self.manager(kernel_id)
        return await self.rescuing(lambda: self.monitor.rescuer.copy_living(kernel_id))


class IncidentRestoreHandler(RescueHandler):
    @web.authenticated
    @authorized
    async def post(self, incident_id: str) -> None:
        await self.restore(await self._kernel_of(incident_id), incident_id)

    @web.authenticated
    @authorized
    async def delete(self, incident_id: str) -> None:
        kernel_id = await self._kernel_of(incident_id)
        await self.rescuing(lambda: self.monitor.rescuer.discard(kernel_id, incident_id))
        self.reply(await self.incident(incident_id))

    async def _kernel_of(self, incident_id: str) -> str:
        incident = await self.incident(incident_id)
        for _ in range(_COPY_LOOKS):  # The first verdict is a moment ahead of the copy.
            if incident.get("rescue") or incident.get("complete", True):
                break
            await asyncio.sleep(_COPY_LOOK_SECONDS)
            incident = await self.incident(incident_id)
        if reason := _why_not(incident):
            raise Refusal(409, reason)
        if incident["kernel"]["id"] not in self.kernel_manager:
            raise Refusal(409, rescue_reasons.OTHER_SERVER)
        return str(incident["kernel"]["id"])


def _why_not(incident: Json) -> str | None:
    rescue = incident.get("rescue") or {}
    if incident["kind"] != "death":
        return rescue_reasons.NOT_A_DEATH
    if rescue.get("state") == "restored":
        return rescue_reasons.ALREADY_RESTORED
    if rescue.get("state") != "available":
        return str(rescue.get("reason") or rescue_reasons.NOTHING_KEPT)
    return None


class KernelCopyHandler(RescueHandler):
    @web.authenticated
    @authorized
    @_may_restart
    async def post(self, kernel_id: str) -> None:
        self.reply({"stuck": await self.copy(kernel_id)})

    @web.authenticated
    @authorized
    async def delete(self, kernel_id: str) -> None:
        self.manager(kernel_id)
        await self.rescuing(lambda: self.monitor.rescuer.discard(kernel_id, None))
        self.reply({})


class KernelRestoreHandler(RescueHandler):
    @web.authenticated
    @authorized
    async def post(self, kernel_id: str) -> None:
        await self.restore(kernel_id)


class KernelRestartHandler(RescueHandler):
    @web.authenticated
    @authorized
    @_may_restart
    @may_run_code
    async def post(self, kernel_id: str) -> None:
        is_stuck = await self.copy(kernel_id)
        try:
            await ensure_async(self.kernel_manager.restart_kernel(kernel_id, now=is_stuck))  # type: ignore[no-untyped-call]
        except Exception as error:
            raise Refusal(409, f"The kernel could not be restarted: {error}") from None
        await self.restore(kernel_id)


class SettingsHandler(RescueHandler):
    @web.authenticated
    @authorized
    async def patch(self) -> None:
        changes = self.body("memory_guard")
        if not isinstance(changes.get("memory_guard"), bool):
            raise Refusal(400, "memory_guard must be true or false.")
        self.monitor.settings.memory_guard = changes["memory_guard"]
        try:
            await self.on_disk(lambda: _save_settings(changes))
        except (OSError, ValueError) as error:
            raise Refusal(
                409, f"It is set until this server ends, but not saved: {error}"
            ) from None
        self.reply(changes)


def _save_settings(changes: Json) -> None:
    files = BaseJSONConfigManager(config_dir=jupyter_config_dir(), read_directory=False)
    files.update(_CONFIG_NAME, {"KernelDoctor": changes})


RESCUE_ROUTES: dict[str, type[Handler]] = {
    "incidents/([^/]+)/restore": IncidentRestoreHandler,
    "kernels/([^/]+)/copy": KernelCopyHandler,
    "kernels/([^/]+)/restore": KernelRestoreHandler,
    "kernels/([^/]+)/restart": KernelRestartHandler,
    "settings": SettingsHandler,
}
