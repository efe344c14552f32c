"""This module reads GPU memory by process, if NVIDIA's nvidia-ml-py is installed."""

import contextlib
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_FRESH_SECONDS = 2
_HOSTS_PID_NAMESPACE = "pid:[4026531836]"  # a constant of Linux's


@dataclass(frozen=True)
class _Device:
    size: int
    used: int  # by all processes
    holders: dict[int, int]


class Gpus:
    def __init__(self) -> None:
        self._nvml: Any = None
        self._read_at: float | None = None
        self._devices: list[_Device] = []

    def of(self, pids: Iterable[int]) -> tuple[int | None, int | None]:
        """Return what these processes hold, and the size of the devices that they hold it on."""
        self._refresh()
        if not any(device.holders for device in self._devices):
            return None, None
        ids_differ = _has_other_ids_than_the_driver()
        # There, an id that matches may be that of a stranger's process on the host.
        users = [pid for pid in pids if not ids_differ or _has_opened_a_gpu(pid)]
        named = [(d.size, sum(d.holders.get(pid, 0) for pid in users)) for d in self._devices]
        held = [(size, used) for size, used in named if used]
        if users and ids_differ and not held:
            held = self._of_sole_holder()
        return sum(used for _, used in held) or None, sum(size for size, _ in held) or None

    def _of_sole_holder(self) -> list[tuple[int, int]]:
        """Return the usage if only one process is on the GPUs, so that its id does not matter."""
        holders = {pid for device in self._devices for pid in device.holders}
        in_use = [device for device in self._devices if device.holders]
        sizes = [(device.size, device.used) for device in in_use]
        return sizes if len(holders) == 1 else []

    def _refresh(self) -> None:
        if self._read_at is None:
            self._read_at = -_FRESH_SECONDS
            # No bindings, no driver and no device all mean that there is nothing to show.
            with contextlib.suppress(Exception):
                import pynvml

                pynvml.nvmlInit()
                self._nvml = pynvml
        if self._nvml and time.monotonic() - self._read_at > _FRESH_SECONDS:
            self._read_at, self._devices, count = time.monotonic(), [], 0
            with contextlib.suppress(self._nvml.NVMLError):
                count = self._nvml.nvmlDeviceGetCount()
            for index in range(count):
                with contextlib.suppress(self._nvml.NVMLError):
                    self._devices.append(self._read(self._nvml.nvmlDeviceGetHandleByIndex(index)))

    def _read(self, device: object) -> _Device:
        processes = self._nvml.nvmlDeviceGetComputeRunningProcesses(device)
        holders = {process.pid: process.usedGpuMemory or 0 for process in processes}
        memory = self._nvml.nvmlDeviceGetMemoryInfo(device)
        # WSL gives no size for a process.
        return _Device(memory.total, sum(holders.values()) or memory.used, holders)


def _has_other_ids_than_the_driver() -> bool:
    """Return whether the driver sees other pids than we do, as in WSL or a container."""
    if os.path.exists("/dev/nvidiactl"):
        return os.readlink("/proc/self/ns/pid") != _HOSTS_PID_NAMESPACE
    return os.path.exists("/dev/dxg")


def _has_opened_a_gpu(pid: int) -> bool:
    with contextlib.suppress(OSError):
        links = (os.readlink(entry.path) for entry in list(os.scandir(f"/proc/{pid}/fd")))
        return any(link.startswith(("/dev/nvidia-uvm", "/dev/dxg")) for link in links)
    return False
