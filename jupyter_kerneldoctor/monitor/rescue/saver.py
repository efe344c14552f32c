"""This module gives a save its place, and follows the saves that are waiting."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

import psutil

from ...config import KernelDoctor
from ...diagnosis.parsing.statements import statements
from ...incidents import rescue_reasons
from ...incidents.saves import SaveManager
from ...incidents.store.saves import About, Purpose, RescueError, Save
from ...model import Rescue, Runtime
from ...serial import Json, to_json
from ...system.memory.cgroups import cgroup_of
from ...system.memory.headroom import Headroom
from ...system.memory.limits import parse_size
from ..state.cell_frames import line_in
from ..state.cell_log import Run
from .fork_limits import filters
from .save_link import SaveLink

_LEAST_CACHED, _NO_LIMIT = 8 << 20, 1 << 60
_LEAST_MEMORY = 256 << 20
_LAST_SECONDS, _LAST_SHARE = 0.15, 0.03


@dataclass(frozen=True)
class SavedKernel:
    id: str
    life_id: str
    notebook: str | None  # as the monitor knows it
    runtime: Runtime
    runs: tuple[Run, ...]
    declared_limit: str | None
    damage: str | None = None  # why its arrays may be wrong


@dataclass(frozen=True)
class Ahead:
    """A save ahead needs these things besides."""

    time: float
    earlier: Save | None
    may_allocate: int
    runaway_size: int
    find_runaways: Callable[[Json], list[str]]  # in the fork's listing


@dataclass(eq=False)
class Saving:
    """This is a save that this process began, until it is restored or its kernel is shut down."""

    save: Save
    link: SaveLink
    rescue: Rescue
    runs: tuple[Run, ...]  # if their source may not be stored
    endangers_all: bool  # If it is killed for memory, so is its whole container.
    has_ended: threading.Event = field(default_factory=threading.Event)
    written: int = 0


class Saver:
    def __init__(self, settings: KernelDoctor, saves: SaveManager, root: str) -> None:
        """`root` is the folder that the names of notebooks start from."""
        self._settings, self._saves, self._root = settings, saves, root
        self._waiting: dict[str, Saving] = {}  # by the save's id, oldest first
        self._writing: set[Saving] = set()
        saves.on_deleted = self.forget

    def begin(
        self,
        link: SaveLink,
        kernel: SavedKernel,
        save_id: str,
        purpose: Purpose,
        ahead: Ahead | None = None,
    ) -> Saving:
        """Have a save written, or close the link and raise RescueError. This blocks."""
        try:
            return self._begin(link, kernel, save_id, purpose, ahead)
        except BaseException:
            link.close()
            raise

    def follow(self, saving: Saving) -> None:
        """Wait until the writer has ended, and see what it saved."""

        def is_writing() -> bool:
            saving.written = saving.save.bytes_written()
            return saving.save.is_being_written()

        try:
            saving.link.wait(is_writing)
            if saving.link.merge_rows:
                saving.save.change(merge_rows=saving.link.merge_rows)
            saving.rescue = saving.save.rescue()
            if saving.rescue.state == "none":
                saving.save.delete()
            if not saving.rescue.save:
                self.forget(saving.save)
        finally:
            self._writing.discard(saving)
            saving.link.close()
            saving.has_ended.set()

    def wait_for_forks(self, deadline: float) -> None:
        """A batch job's container may end with this process, and take the forks with it."""
        for saving in list(self._writing):
            if saving.save.about.purpose != "shutdown":  # That has had its time.
                saving.has_ended.wait(max(deadline - time.monotonic(), 0))

    def progress_inside(self, life_id: str) -> Json | None:
        """Describe the save that a crashed kernel is writing before it ends."""
        for saving in list(self._writing):
            about = saving.save.about
            if saving.link.is_inside and (about.life_id, about.purpose) == (life_id, "crash"):
                written = min(saving.written, about.size)
                return {"paused": True, "written": written, "size": about.size, "crashed": True}
        return None

    def real_path(self, notebook: str | None) -> str | None:
        return notebook and os.path.realpath(os.path.join(self._root, notebook))

    def waiting_for(self, kernel_id: str) -> list[Saving]:
        return [e for e in list(self._waiting.values()) if e.save.about.kernel_id == kernel_id]

    def unstored_runs(self, save: Save) -> tuple[Run, ...]:
        return saving.runs if (saving := self._waiting.get(save.about.id)) else ()

    def offer(self, saving: Saving) -> None:
        self._waiting[saving.save.about.id] = saving

    def forget(self, save: Save) -> None:
        self._waiting.pop(save.about.id, None)

    def forget_those_gone(self) -> None:
        """Another process may have deleted a save, or restored it."""
        saves = {each.about.id: each.about for each in self._saves.all()} if self._waiting else {}
        for save_id, saving in list(self._waiting.items()):
            if saving.has_ended.is_set() and (save_id not in saves or saves[save_id].was_restored):
                self.forget(saving.save)

    def protect_last_room(self, now: Headroom, rate: float) -> None:
        """End a fork at the last moment before a kill for memory that would take everything. Under
        any other limit, Linux takes the fork alone."""
        if self._writing and now.hard_room < _LAST_SHARE * now.size + _LAST_SECONDS * rate:
            risky = [each.link for each in list(self._writing) if each.endangers_all]
            largest = max(risky, key=lambda link: link.memory, default=None)
            with contextlib.suppress(OSError):
                if pid := largest and largest.fork_pid:
                    os.kill(pid, signal.SIGKILL)

    def _begin(
        self,
        link: SaveLink,
        kernel: SavedKernel,
        save_id: str,
        purpose: Purpose,
        ahead: Ahead | None,
    ) -> Saving:
        listing = link.listing()
        variables = listing["variables"]
        if not variables or (purpose != "restart" and not self._is_worth_offering(listing, kernel)):
            raise RescueError(rescue_reasons.NO_VARIABLES)
        cgroup = cgroup_of(link.fork_pid or link.kernel_pid)
        keeps_source = self._settings.store_source
        in_cgroup = (
            min((a - b for a, b in cgroup.limits()), default=_NO_LIMIT) if cgroup else _NO_LIMIT
        )
        declared = (parse_size(kernel.declared_limit) or _NO_LIMIT) - link.memory
        spare = max(min(in_cgroup, declared, psutil.virtual_memory().available), 0)
        about = replace(
            self._about(save_id, kernel, variables), programs=link.programs, purpose=purpose
        )
        if ahead:
            runaway = tuple(ahead.find_runaways(listing))
            about = replace(
                about, time=ahead.time, runaway=runaway, runaway_size=ahead.runaway_size
            )
        sizes = {e["owner"]: e["size"] for e in variables if e["name"] not in about.runaway}
        earlier, places = _to_build_on(ahead.earlier if ahead else None)
        save, room = self._saves.place(about, link.memory, spare, sum(sizes.values()))
        plan = {
            "cloudpickle": cloudpickle_folder(),
            "scratch": str(save.folder / "scratch"),
            "with_source": keeps_source,
            "last": about.runaway or _made_by_running_cells(kernel.runs),
            "earlier": places,
            "most_allocated": ahead and ahead.may_allocate,
            "most_bytes": room.size,
            "least_free": room.least_free,
            "most_cached": _LEAST_CACHED if ahead else max(in_cgroup // 4, _LEAST_CACHED),
            "memory": max(link.memory, _LEAST_MEMORY),
            "size": about.size,
            "notice": self._notice(kernel) if purpose == "crash" else None,
            **filters(),
        }
        with contextlib.ExitStack() as closing:
            try:
                cells = [_stored(run) for run in kernel.runs if keeps_source]
                link.begin_saving(
                    plan, save.create(cells, closing, earlier), stays_tied=bool(ahead)
                )
            except OSError as error:
                save.delete()
                raise RescueError(
                    rescue_reasons.nowhere([f"{save.folder}: {error.strerror}"])
                ) from None
        endangers_all = not ahead and cgroup is not None and cgroup.kills_all()
        runs = () if keeps_source else kernel.runs
        saving = Saving(save, link, save.rescue_while_saving(variables), runs, endangers_all)
        if not ahead:
            self.offer(saving)
        self._writing.add(saving)
        return saving

    def _notice(self, kernel: SavedKernel) -> Json | None:
        """A kernel that saves from inside shows this in its cell, if that takes a while."""
        request = next((e.request for e in kernel.runs[::-1] if e.end is None and e.request), None)
        if not (request and self._settings.cell_message):
            return None
        texts = {"saving": rescue_reasons.SAVING_FIRST, "saved": rescue_reasons.SAVED_FIRST}
        return {"id": kernel.life_id, **texts, **request._asdict()}

    def _is_worth_offering(self, listing: Json, kernel: SavedKernel) -> bool:
        """A kernel with only imports may still have set options. Its save must not take the place
        of one with data, which is still waiting to be restored."""
        if any(each["role"] != "module" for each in listing["variables"]):
            return True
        has_worked = not listing["has_only_imported"] or any(run.end for run in kernel.runs)
        return has_worked and not self.waiting_for(kernel.id)

    def _about(self, save_id: str, kernel: SavedKernel, variables: list[Json]) -> About:
        now, runtime = time.time(), kernel.runtime
        return About(
            save_id,
            now,
            now + 3600 * self._settings.rescue_hours,
            kernel.id,
            kernel.life_id,
            python_of(runtime),
            runtime.interpreter,
            runtime.cwd,
            self.real_path(kernel.notebook),
            len(variables),
            sum({each["owner"]: each["size"] for each in variables}.values()),
            damage=kernel.damage,
        )


def _to_build_on(earlier: Save | None) -> tuple[Save | None, dict[str, int]]:
    """Return the earlier save and its values' places, unless most of its file is out of use."""
    with contextlib.suppress(RescueError):
        if earlier:
            records = earlier.index().records
            in_use = sum(each["pickle"] + sum(each["buffers"]) for each in records.values())
            if earlier.bytes_written() < 2 * in_use + _LEAST_CACHED:
                return earlier, {name: each["at"] for name, each in records.items()}
    return None, {}


def python_of(runtime: Runtime) -> str:
    return ".".join((runtime.version or "").split(".")[:2])


def cloudpickle_folder() -> str:
    spec = find_spec("cloudpickle")
    assert spec and spec.origin
    return str(Path(spec.origin).parent)


def _stored(run: Run) -> Json:
    names = ("start", "end", "source", "execution_count", "id", "cut", "failed", "interrupted")
    fields = {name: to_json(getattr(run, name)) for name in names}
    return {**fields, "stopped_at": run.stopped_at or line_in(run, run.raised_at)}


def _made_by_running_cells(runs: tuple[Run, ...]) -> list[str]:
    """These are the likeliest to be huge or broken, and the easiest to make again."""
    running = (run.source for run in runs if run.end is None)
    return [name for each in running for step in statements(each) for name in step.binds()][:1000]
