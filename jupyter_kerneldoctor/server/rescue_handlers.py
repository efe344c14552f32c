"""These routes save and restore variables, and turn the memory guard on or off."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from jupyter_core.paths import jupyter_config_dir
from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.config_manager import BaseJSONConfigManager
from tornado import web

from ..incidents import rescue_reasons
from ..incidents.store.saves import RescueError, Save
from ..monitor.rescue.restoring import Wanted, read_wanted
from ..serial import Json
from .handlers import Handler, Refusal, refusing_overload

T = TypeVar("T")
Method = TypeVar("Method")
# Jupyter's own rights, beside ours. Rebuilding objects runs code in the kernel.
may_run_code: Callable[[Method], Method] = authorized(action="execute", resource="kernels")
_may_restart: Callable[[Method], Method] = authorized(action="write", resource="kernels")
_CONFIG_NAME = "jupyter_kerneldoctor_config"
_SAVE_LOOKS, _SAVE_LOOK_SECONDS = 200, 0.05


class RescueHandler(Handler):
    async def rescuing(self, work: Callable[[], T]) -> T:
        try:
            with refusing_overload():
                return await asyncio.wrap_future(self.monitor.rescuer.submit(work))
        except RescueError as reason:
            raise Refusal(409, str(reason)) from None

    def wanted(self) -> tuple[Wanted, str | None]:
        try:
            return read_wanted(self.request.body)
        except ValueError as error:
            raise Refusal(400, str(error)) from None

    async def restore(self, save: Save, kernel_id: str, wanted: Wanted) -> None:
        self.manager(kernel_id)
        if self.kernels.has_own_watcher(kernel_id):
            raise Refusal(409, f"Run `%restore --from {save.about.id}` in that kernel.")
        restore = self.monitor.rescuer.restore
        self.reply(await self.rescuing(lambda: restore(save, kernel_id, wanted)))

    async def save(self, kernel_id: str) -> Json:
        self.manager(kernel_id)
        return await self.rescuing(lambda: self.monitor.rescuer.save_living(kernel_id))

    async def latest_save(self, kernel_id: str) -> Save:
        self.manager(kernel_id)
        return await self.on_disk(lambda: self.monitor.rescuer.latest_save(kernel_id))

    async def discard(self, save: Save) -> None:
        await self.on_disk(lambda: self.monitor.saves.delete(save, rescue_reasons.DISCARDED))


class IncidentRestoreHandler(RescueHandler):
    @web.authenticated
    @authorized
    @may_run_code
    async def post(self, incident_id: str) -> None:
        (wanted, kernel_id), save = self.wanted(), await self._save_of(incident_id)
        await self.kernels.refresh()
        kernel_id = kernel_id or await self.on_disk(
            lambda: self.kernels.notebooks.kernel_for(save.about)
        )
        if kernel_id is None:
            raise Refusal(409, rescue_reasons.no_kernel_now(save.about.notebook, save.about.id))
        await self.restore(save, kernel_id, wanted)

    @web.authenticated
    @authorized
    async def delete(self, incident_id: str) -> None:
        await self.discard(await self._save_of(incident_id))
        self.reply(await self.incident(incident_id))

    async def _save_of(self, incident_id: str) -> Save:
        incident = await self.incident(incident_id)
        for _ in range(_SAVE_LOOKS):  # The first verdict is a moment ahead of the save.
            if incident.get("rescue") or incident.get("complete", True):
                break
            await asyncio.sleep(_SAVE_LOOK_SECONDS)
            incident = await self.incident(incident_id)
        return await self.on_disk(lambda: self.monitor.saves.of_incident(incident))


class KernelCopyHandler(RescueHandler):
    @web.authenticated
    @authorized
    @_may_restart
    async def post(self, kernel_id: str) -> None:
        self.reply(await self.save(kernel_id))

    @web.authenticated
    @authorized
    async def delete(self, kernel_id: str) -> None:
        self.manager(kernel_id)
        waiting = self.monitor.rescuer.saver.waiting_for(kernel_id)  # as `status` shows them
        await self.discard(waiting[-1].save if waiting else await self.latest_save(kernel_id))
        self.reply({})


class KernelRestoreHandler(RescueHandler):
    @web.authenticated
    @authorized
    @may_run_code
    async def post(self, kernel_id: str) -> None:
        wanted, into = self.wanted()
        await self.restore(await self.latest_save(kernel_id), into or kernel_id, wanted)


class KernelRestartHandler(RescueHandler):
    @web.authenticated
    @authorized
    @_may_restart
    @may_run_code
    async def post(self, kernel_id: str) -> None:
        is_stuck = (await self.save(kernel_id))["stuck"]
        try:
            await ensure_async(self.kernel_manager.restart_kernel(kernel_id, now=is_stuck))  # type: ignore[no-untyped-call]
        except Exception as error:
            raise Refusal(409, f"The kernel could not be restarted: {error}") from None
        await self.restore(await self.latest_save(kernel_id), kernel_id, Wanted())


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
