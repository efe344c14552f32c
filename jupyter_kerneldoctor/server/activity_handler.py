"""These routes say what a kernel is doing, and which cells it has begun."""

import asyncio

from jupyter_server.auth.decorator import authorized
from tornado import web

from ..serial import to_json
from .handlers import Handler, Refusal, refusing_overload


class ActivityHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self, kernel_id: str) -> None:
        self.manager(kernel_id)
        if not (looking := await asyncio.wrap_future(self.monitor.sample_activity(kernel_id))):
            raise Refusal(409, "This kernel has no living process on this machine.")
        with refusing_overload():
            _, look = await asyncio.shield(asyncio.wrap_future(looking))
        self.reply(to_json(look.activity))


class RequestsHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self, kernel_id: str) -> None:
        self.manager(kernel_id)
        begun = await asyncio.wrap_future(self.monitor.begun_requests(kernel_id))
        self.reply(begun or {"now": [], "before": [], "complete": False})


ACTIVITY_ROUTES: dict[str, type[Handler]] = {
    "kernels/([^/]+)/activity": ActivityHandler,
    "kernels/([^/]+)/requests": RequestsHandler,
}
