"""A copy ends with its server, which may have had no time to say so in the incident."""

import functools
import os
import socket

from ...serial import Json
from ...system.linux.procfs import read_stat

SERVER_ENDED = "The copy was dropped, because the server ended."


def this_holder() -> str:
    return _holder(str(os.getpid()))


def as_it_stands(incident: Json) -> Json:
    """Mark the copy as dropped if its server has ended, which only the same host can tell."""
    rescue = incident.get("rescue")
    if not (rescue and rescue.get("state") == "available" and (holder := rescue.get("holder"))):
        return incident
    host, _, process = holder.partition(" ")
    if host != _host() or holder == _holder(process.partition(" ")[0]):
        return incident
    ended = {"state": "dropped", "reason": SERVER_ENDED, "holder": None}
    return {**incident, "rescue": {**rescue, **ended}}


_host = functools.cache(socket.gethostname)


def _holder(pid: str) -> str:
    stat = read_stat(pid)
    started = stat.started if stat and stat.state != "Z" else ""
    return f"{_host()} {pid} {started}"
