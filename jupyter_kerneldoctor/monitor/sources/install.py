"""This source reads from the disk which interpreter a launch runs, so that no event loop does."""

from collections.abc import Callable, Mapping, Sequence

from ...containment import start_thread
from ...model import Runtime
from ...system.installs.runtime import with_install
from ..state.events import Emit, InstallDescribed
from .base import Source

_DISK_SECONDS = 1


class InstallSource(Source):
    def __init__(
        self,
        emit: Emit,
        runtime: Runtime,
        argv: Callable[[], Sequence[str]],
        env: Mapping[str, str],
    ) -> None:
        env = dict(env)
        self._thread = start_thread(
            "reading what a kernel runs",
            lambda: emit(InstallDescribed(with_install(runtime, argv(), env))),
        )

    def catch_up(self) -> None:
        self._thread.join(_DISK_SECONDS)
