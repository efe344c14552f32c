"""This route serves only our metrics, for a token that opens nothing else. Each user can read a
token that is sent to their server, so a scraper must not send the hub's."""

import hmac

from jupyter_server.auth import decorator
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from tornado import web

_has_own_check = getattr(decorator, "allow_unauthenticated", lambda method: method)  # from 2.13


class MetricsHandler(web.RequestHandler):
    def initialize(self, registry: CollectorRegistry, token: str) -> None:
        self._registry, self._token = registry, token

    def _get(self) -> None:
        given = self.request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
            self.set_status(403)
            self.finish({"message": "Give KernelDoctor.metrics_token as a bearer token."})
            return
        self.set_header("Content-Type", CONTENT_TYPE_LATEST)
        self.finish(generate_latest(self._registry))

    get = _has_own_check(_get)
