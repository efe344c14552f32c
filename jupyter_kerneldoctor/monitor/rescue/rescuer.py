"""A user can ask to save a living kernel's variables, or to restore a save. Each of these calls
blocks, and raises RescueError with the reason if it cannot be done."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ...config import KernelDoctor
from ...containment import start_thread
from ...incidents import rescue_reasons as reasons
from ...incidents.default_save import default_save, earlier_save
from ...incidents.report.restore_text import format_restore
from ...incidents.saves import SaveManager
from ...incidents.store.incidents import IncidentStore
from ...incidents.store.saves import RescueError, Save
from ...model import Incident
from ...probe.protocol import (
    ANSWER_MAGIC,
    ASK_TO_END_FORKS,
    ASK_TO_RESTORE,
    ASK_TO_SPARE_FINALIZERS,
    RESTORE_MESSAGE,
)
from ...serial import Json, from_json, to_json
from ..concurrency.loop import MonitorLoop
from ..concurrency.thread_pool import ThreadPool
from ..state.cell_log import Run
from ..state.events import Emit, RestoreAsked, Restored
from ..state.kernel_state import KernelState
from .ahead.precaution import Precaution
from .crash_rescue import CrashRescue
from .damage import damage_in
from .forker import Forker, target_for
from .inheritance import inherited_runs
from .outcome import Outcome
from .portable_target import PortableTarget
from .restoring import KernelGone, Progress, RestoreLink, Wanted, linked
from .save_link import AskProbe
from .saver import SavedKernel, Saver, python_of
from .target import saved_kernel

if TYPE_CHECKING:
    import zmq

_LOOP_SECONDS, _KERNEL_SECONDS, _DYING_SECONDS = 10, 60, 3
_LOOK_SECONDS = 0.02
_MOST_FATAL = 3


class Life(NamedTuple):
    """A rescue needs these things of a kernel process."""

    state: KernelState
    ask_probe: AskProbe
    emit: Emit
    emit_gathered: Callable[[], None]


class _Receiver(NamedTuple):
    kernel: SavedKernel
    ask_probe: AskProbe
    emit: Emit
    connection: Json | None
    pid: int


class Rescuer:
    def __init__(
        self,
        settings: KernelDoctor,
        loop: MonitorLoop,
        pool: ThreadPool,
        saver: Saver,
        saves: SaveManager,
        store: IncidentStore,
        zmq_context: "Callable[[], zmq.Context[Any]]",
        latest_life: Callable[[str], Life | None],
    ) -> None:
        """The methods block, so callers give them to `submit`, which runs them in `pool`."""
        self._settings, self._loop, self.saver, self.saves = settings, loop, saver, saves
        self._store, self._zmq_context, self._latest_life = store, zmq_context, latest_life
        self.submit = pool.submit
        self._restoring: dict[str, Progress] = {}  # by kernel id

    def for_a_crash(self, precaution: Precaution) -> CrashRescue:
        return CrashRescue(self.saver, self.saves, precaution)

    def save_living(self, kernel_id: str) -> Json:
        """Save a kernel's variables. The answer says whether it is `stuck`, and so will ignore a
        request to shut down. If it is not, the save is whole first, and `lost` is known."""

        def catch_up() -> None:
            if life := self._latest_life(kernel_id):
                life.emit_gathered()  # The last cell may be among them.

        def prepare() -> tuple[Forker | PortableTarget, tuple[int, ...]]:
            life = self._latest_life(kernel_id)
            is_alive = life and not (life.state.is_dying or life.state.is_waiting_to_die)
            target = life and is_alive and target_for(*life[:2], self._settings.rescue)
            if not (life and target):
                raise RescueError(reasons.CANNOT_SAVE)
            return target, tuple(filter(None, life.state.cells.running))

        self._loop.ask(catch_up).result(_LOOP_SECONDS)
        target, threads = self._loop.ask(prepare).result(_LOOP_SECONDS)
        link, is_stuck = target.of_living(threads)
        try:
            saving = self.saver.begin(link, target.kernel, os.urandom(4).hex(), "restart")
            if is_stuck:
                start_thread("following a save", lambda: self.saver.follow(saving))
                return {"stuck": True, "lost": [], "reset": []}
            self.saver.follow(saving)
        finally:
            if not is_stuck:
                target.ask(ASK_TO_END_FORKS, ())
        if not saving.rescue.save:
            raise RescueError(saving.rescue.reason)
        for other in self.saver.waiting_for(kernel_id):
            if other is not saving and other.save.about.life_id == target.kernel.life_id:
                self.saves.delete(other.save, reasons.DISCARDED)
        with saving.save.opened() as (index, _):
            target.ask(ASK_TO_SPARE_FINALIZERS, [index])
        lost, reset = to_json(saving.save.losses()), saving.save.lost_state()
        return {"stuck": False, "lost": lost, "reset": reset}

    def latest_save(self, kernel_id: str) -> Save:
        own = (each for each in self.saves.all() if each.about.kernel_id == kernel_id)
        if save := next(own, None):
            return save
        raise RescueError(reasons.NOTHING_SAVED)

    def restore(self, save: Save, kernel_id: str, wanted: Wanted) -> Json:
        from .shell_message import shell_message  # It loads jupyter_client, which is slow.

        spent_lives: list[str] = []
        while len(spent_lives) <= _MOST_FATAL:
            with self._only_restore(kernel_id, save) as progress:
                target = self._await_kernel(kernel_id, save, spent_lives)
                spent_lives.append(target.kernel.life_id)
                with (
                    contextlib.suppress(KernelGone),
                    linked(target.ask_probe, target.pid, ASK_TO_RESTORE) as link,
                ):
                    assert target.connection
                    with shell_message(self._zmq_context(), target.connection, RESTORE_MESSAGE):
                        link.await_turn()
                    answer = self._run(link, target, wanted, progress).answer()
                    del self._restoring[kernel_id]
                    link.close_with({})
                    return answer
                if progress.name in wanted.names or not self._was_fatal(target, progress):
                    break
        raise RescueError(reasons.STOPPED)

    def answer_magic(
        self, kernel_id: str, pid: int, ask_probe: AskProbe, asked: RestoreAsked, must_wrap: bool
    ) -> None:
        with (
            contextlib.suppress(RescueError, KernelGone),
            linked(ask_probe, pid, ANSWER_MAGIC) as link,
        ):
            link.await_turn()
            target = self._await_kernel(kernel_id, None, [])
            save = self._chosen_save(target.kernel, asked.save)
            with self._only_restore(kernel_id, save) as progress:
                try:
                    outcome = self._run(link, target, Wanted(asked.names, asked.all), progress)
                except KernelGone:
                    self._was_fatal(target, progress)
                    raise
            text = format_restore(outcome.answer(), f"%restore --from {save.about.id}", must_wrap)
            link.close_with({"text": text, "was_interrupted": outcome.was_interrupted})

    def status_of(self, kernel_id: str) -> Json | None:
        """Describe the save that is being restored into a kernel, or else that kernel's latest."""
        progress, waiting = self._restoring.get(kernel_id), self.saver.waiting_for(kernel_id)
        own = [each for each in waiting if not progress or each.save.folder == progress.save.folder]
        saving = own[-1] if own else None
        if not (save := progress.save if progress else saving and saving.save):
            return None
        pid = saving and saving.link.fork_pid
        return {
            "incident": save.about.incident,
            "pid": pid or None,
            "memory": saving.link.memory if saving and pid else 0,
            "count": saving.rescue.saved_count if saving else save.about.count,
            "size": saving.rescue.saved_size if saving else save.about.size,
            "restoring": progress
            and {"begun": progress.begun, "name": progress.name, "written": progress.written},
        }

    def _chosen_save(self, kernel: SavedKernel, wanted: str | None) -> Save:
        if wanted:
            return self.saves.find(wanted)
        saves = [each for each in self.saves.all() if each.about.life_id != kernel.life_id]
        return default_save(saves, kernel.id, self.saver.real_path(kernel.notebook), kernel.runtime)

    @contextlib.contextmanager
    def _only_restore(self, kernel_id: str, save: Save) -> Iterator[Progress]:
        if not self._settings.rescue:
            raise RescueError(reasons.TURNED_OFF)
        progress = Progress(save)
        if self._restoring.setdefault(kernel_id, progress) is not progress:
            raise RescueError(reasons.BEING_RESTORED)
        try:
            yield progress
        finally:
            if self._restoring.get(kernel_id) is progress:
                del self._restoring[kernel_id]

    def _await_kernel(self, kernel_id: str, save: Save | None, spent_lives: list[str]) -> _Receiver:
        def ready() -> _Receiver | None:
            life = self._latest_life(kernel_id)
            if life is None or life.state.is_dying or life.state.asked_to_end:
                return None
            if (state := life.state).is_waiting_to_die:
                return None
            if save and state.launch.life_id == save.about.life_id:
                raise RescueError(reasons.NOT_RESTARTED)
            if not (state.launch.expects_probe or state.has_probe):
                raise RescueError(reasons.CANNOT_RESTORE)
            is_new = state.launch.life_id not in spent_lives
            if is_new and state.has_probe and state.pid and (state.ready_at or not save):
                return _Receiver(
                    saved_kernel(state), life.ask_probe, life.emit, state.connection, state.pid
                )
            return None

        deadline = time.monotonic() + _KERNEL_SECONDS
        while time.monotonic() < deadline:
            if target := self._loop.ask(ready).result(_KERNEL_SECONDS):
                return target
            time.sleep(_LOOK_SECONDS)
        raise RescueError(reasons.NO_KERNEL)

    def _run(
        self, link: RestoreLink, target: _Receiver, wanted: Wanted, progress: Progress
    ) -> Outcome:
        save = progress.save
        if (python := python_of(target.kernel.runtime)) != save.about.python:
            raise RescueError(reasons.other_python(save.about.python, python))
        save.about = Save.at(save.folder).about  # Its death may have been filed meanwhile.
        stored = save.about.incident and self._store.get(save.about.incident)
        incident = from_json(Incident, stored) if stored else None
        is_of_crash = save.about.purpose == "crash"
        report = link.restore(
            wanted, progress, damage_in(incident, save.about.damage) if is_of_crash else None
        )
        earlier = earlier_save(self.saves.all(), save)
        notes = [save.about.note or reasons.caution(incident)] if incident else []
        notes += reasons.age(time.time() - save.about.time)
        notes += [reasons.earlier(to_json(earlier.about))] if earlier else []
        runs = self.saver.unstored_runs(save) or [from_json(Run, each) for each in save.cells()]
        outcome = Outcome(report, save.about, runs, self._settings.store_source, notes)
        target.emit(Restored(inherited_runs(runs, report["running"]["line"])))
        if incident and incident.rescue:
            rescue = outcome.rescue(incident.rescue, target.kernel.life_id)
            self.saves.note(incident.id, rescue, is_restore=True)
        if outcome.is_whole:
            save.change(was_restored=True)
            self.saver.forget(save)
        return outcome

    def _was_fatal(self, target: _Receiver, progress: Progress) -> bool:
        """Return whether the kernel died of a variable, which later restores then hold back."""

        def has_died() -> bool:
            life = self._latest_life(target.kernel.id)
            is_same = life and life.state.launch.life_id == target.kernel.life_id
            return bool(life and is_same and life.state.is_dying and not life.state.asked_to_end)

        deadline = time.monotonic() + _DYING_SECONDS
        while progress.name and time.monotonic() < deadline:
            if self._loop.ask(has_died).result(_LOOP_SECONDS):
                progress.save.change(fatal=(*progress.save.about.fatal, progress.name))
                return True
            time.sleep(_LOOK_SECONDS)
        return False
