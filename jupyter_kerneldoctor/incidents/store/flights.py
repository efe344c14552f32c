"""Keeps one small flight record for each live kernel, and tells when its server is gone."""

import functools
import os
import socket
from dataclasses import dataclass
from pathlib import Path

import psutil

from ...model import SCHEMA
from ...system.linux.procfs import read_stat, read_text
from ...system.memory.oom import Counter
from ..draft import IncidentDraft
from .files import data_folder

HEARTBEAT_SECONDS = 30


def flights_folder() -> Path:
    return data_folder() / "live"


@dataclass(frozen=True)
class Place:
    """Pids mean the same only where all three agree."""

    host: str
    boot: str
    pid_namespace: str


@dataclass(frozen=True)
class ProcessIdentity:
    pid: int
    started: str  # tells it from a later process with the same pid

    @classmethod
    def find(cls, pid: int | None) -> "ProcessIdentity | None":
        try:
            process = psutil.Process(pid) if pid else None
            if process is None or process.status() == psutil.STATUS_ZOMBIE:
                return None
            # Ticks since boot, because psutil's time of creation moves when the clock is set.
            stat = read_stat(process.pid)
            return cls(process.pid, f"{stat.started if stat else process.create_time():.0f}")
        except psutil.Error:
            return None

    def is_running(self) -> bool:
        return ProcessIdentity.find(self.pid) == self


@dataclass(frozen=True)
class FlightRecord:
    place: Place
    processes: tuple[ProcessIdentity, ...]
    started: float
    oom_counter: Counter | None
    case: IncidentDraft
    has_server: bool = True
    schema: int = SCHEMA


@functools.cache
def this_place() -> Place:
    try:
        namespace = os.readlink("/proc/self/ns/pid")
    except OSError:
        namespace = ""
    boot = read_text("/proc/sys/kernel/random/boot_id").strip()
    return Place(socket.gethostname(), boot, namespace)


def is_lost(place: Place, processes: tuple[ProcessIdentity, ...], silent_seconds: float) -> bool:
    """Tell whether a record's server and kernel are both gone."""
    here = this_place()
    if place == here:
        return not any(process.is_running() for process in processes)
    # The same name is most likely this machine or pod, started again.
    missed_beats = 1.5 if place.host == here.host else 5
    return silent_seconds > missed_beats * HEARTBEAT_SECONDS
