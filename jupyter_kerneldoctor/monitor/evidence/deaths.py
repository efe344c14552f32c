"""This module collects the evidence of a death, however it was noticed."""

import errno
from dataclasses import replace

from ...diagnosis.parsing.dumps import DUMPED_SIGNALS, FATAL, last_dump
from ...diagnosis.parsing.exit_status import exit_of
from ...incidents.draft import IncidentDraft
from ...incidents.output_masking import OutputMasker
from ...model import Exit, Finding, PythonFrame
from ...probe.protocol import EXIT_STATUS_OF_ABORT
from ...system.inspection import Inspection
from ...system.installs.shadowing import find_shadowing
from ...system.job_time import is_end_of_job
from ...system.macos.crash_reports import Death
from ...system.native_frames import find_caller, find_culprit
from ...system.unwinding import NativeStacks
from ..state.events import Ending, Exited, Held, LaunchFailed, Sees
from ..state.snapshot import Snapshot
from .blame import Blame, blame_crash, blame_running
from .common import draft_of
from .memory import judge_kill
from .secrets import masker_for

_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGHUP")
_REPORTED_BY_MACOS = (*DUMPED_SIGNALS, "SIGTRAP", "SIGKILL")
_CODES_OF_TASK_MANAGERS = (0, 1, 15, 0xFFFFFFFF)  # of taskkill, Task Manager, psutil, PowerShell


def draft_death(snapshot: Snapshot, ending: Ending, native: NativeStacks | None) -> IncidentDraft:
    """`native` is None until the stacks of a held kernel have been named."""
    status = exit_in(snapshot, ending)
    stacks = native or NativeStacks()
    draft = draft_of(snapshot, _blame(snapshot, ending, status, stacks)).with_evidence(exit=status)
    if isinstance(ending, LaunchFailed):
        return draft.with_findings(_failed_launch(ending, masker_for(snapshot)))
    draft = _with_what_was_seen(draft, snapshot)
    inspection = inspection_in(snapshot, ending)
    if inspection and inspection.signal != "SIGKILL":
        draft = draft.with_findings(*inspection.findings)
        return _with_culprit(draft, native) if native else replace(draft, complete=False)
    if status.signal in DUMPED_SIGNALS:
        return _with_culprit(draft, NativeStacks(note=_why_not_held(snapshot)))
    if snapshot.exit_called_in and status.code == 0:
        return draft.with_findings(Finding("exit-requested", "The cell called exit() or quit()."))
    seen = snapshot.ending_seen
    if seen and seen.how == "no-exit-call" and status.code in _CODES_OF_TASK_MANAGERS:
        text = f"The kernel's main thread did not call exit, and the code is {status.code}."
        return draft.with_findings(Finding("ended-from-outside", text))
    memory, finding = judge_kill(snapshot, status, draft.evidence.memory)
    finding = finding or _sent_by_itself(snapshot, status) or _out_of_time(snapshot, status)
    draft = draft.with_evidence(memory=memory).with_findings(*stacks.findings or [finding])
    return replace(draft, complete=bool(native or not inspection))


def _sent_by_itself(snapshot: Snapshot, status: Exit) -> Finding | None:
    if status.signal and status.signal == snapshot.signal_to_itself:
        return Finding("signal-from-cell", f"The kernel sent itself {status.signal} with os.kill.")
    return None


def _out_of_time(snapshot: Snapshot, status: Exit) -> Finding | None:
    if is_end_of_job(status.signal, snapshot.time):
        return Finding(
            "job-time-up", "SIGTERM came at the end of the time that SLURM gave the job."
        )
    return None


def inspection_in(snapshot: Snapshot, ending: Ending) -> Inspection | None:
    if isinstance(ending, Held):
        return ending.inspection
    signal, pid = exit_in(snapshot, ending).signal, snapshot.kernel.pid
    if snapshot.runtime.os == "macos" and pid and signal in _REPORTED_BY_MACOS:
        return Inspection(signal, reported_death=Death(pid, snapshot.time, snapshot.runtime))
    seen = snapshot.exit_inspection
    is_of_this_end = _is_exit_code(snapshot, ending) or (seen and signal and seen.signal == signal)
    return seen if is_of_this_end else None


def _is_exit_code(snapshot: Snapshot, ending: Ending) -> bool:
    """Behind a wrapper, a code can also stand for the signal that ended the kernel."""
    if not isinstance(ending, Exited) or ending.returncode is None:
        return False
    if snapshot.runtime.os == "windows":
        return True
    return ending.returncode >= 0 and not (snapshot.wrapped and exit_in(snapshot, ending).signal)


def exit_in(snapshot: Snapshot, ending: Ending) -> Exit:
    if isinstance(ending, Held):
        return Exit(signal=ending.inspection.signal)
    if not isinstance(ending, Exited):
        return Exit()
    if seen := snapshot.ending_seen:
        code = ending.returncode if seen.code is None else seen.code
        is_abort = (seen.how, code) == ("abort", EXIT_STATUS_OF_ABORT)
        return Exit(code, "SIGABRT" if is_abort else None)
    status, dumped = exit_of(ending.returncode, snapshot.wrapped), snapshot.dump
    if dumped and dumped.signal and snapshot.wrapped and status.signal in (None, dumped.signal):
        return replace(status, signal=dumped.signal)  # The wrapper may have hidden it.
    if dumped and dumped.signal and snapshot.holding and status.signal in _FROM_OUTSIDE:
        return Exit(signal=dumped.signal)  # It had crashed already, and was waiting for us.
    return status


def _blame(snapshot: Snapshot, ending: Ending, status: Exit, native: NativeStacks) -> Blame:
    if snapshot.exit_stack is not None and _is_exit_code(snapshot, ending):
        exiting = snapshot.exit_inspection.thread if snapshot.exit_inspection else None
        return blame_crash(snapshot, snapshot.exit_stack, exiting, native)
    if status.signal not in DUMPED_SIGNALS:
        if snapshot.exit_called_in and status.code == 0:
            return Blame(replace(snapshot.exit_called_in, end=None))
        was_killed = status.signal in ("SIGKILL", "SIGTERM")
        return blame_running(snapshot, snapshot.last_seen_stack if was_killed else ())
    thread = ending.inspection.thread if isinstance(ending, Held) else None
    stack = _crashed_stack(snapshot)
    if stack is None and thread and any(run.thread == thread.id for run in snapshot.running):
        stack = snapshot.last_seen_stack  # The user had sent the dump elsewhere.
    if Sees.EVERY_CELL not in snapshot.sees:
        return Blame(snapshot.current, stack or ())
    if any(finding.kind == "signal-from-outside" for finding in native.findings):
        return Blame(snapshot.current, stack or snapshot.last_seen_stack)
    return blame_crash(snapshot, stack, thread, native)


def _crashed_stack(snapshot: Snapshot) -> tuple[PythonFrame, ...] | None:
    if snapshot.dump and snapshot.dump.signal:
        return snapshot.dump.frames
    since = snapshot.current.start if snapshot.current else snapshot.idle_since or 0
    pieces = snapshot.output.stderr.text_pieces()
    stderr = "".join(text for time, text in pieces if time >= since)
    return last_dump(stderr).frames if FATAL in stderr else None


def _with_what_was_seen(draft: IncidentDraft, snapshot: Snapshot) -> IncidentDraft:
    evidence = draft.evidence
    if evidence.phase == "startup" and Sees.START not in snapshot.sees:
        return draft.with_evidence(phase="unknown")
    if evidence.phase == "startup" and evidence.exit.signal is None and evidence.stderr:
        return draft.with_findings(*find_shadowing(evidence.runtime, evidence.stderr))
    may_have_missed_cell = Sees.EVERY_CELL not in snapshot.sees
    if evidence.phase == "idle" and may_have_missed_cell:
        return draft.with_evidence(
            phase="idle" if evidence.exit.signal in _FROM_OUTSIDE else "unknown"
        )
    return draft


def _with_culprit(draft: IncidentDraft, native: NativeStacks) -> IncidentDraft:
    stack, culprit, evidence = native.crashed, None, draft.evidence
    if not any(finding.kind == "signal-from-outside" for finding in native.findings):
        stack, culprit = find_culprit(stack, evidence.python_stack, evidence.runtime)
    caller = culprit and find_caller(culprit, stack, evidence.python_stack, evidence.runtime)
    draft = draft.with_evidence(native_stack=stack, culprit=culprit, caller=caller)
    return replace(draft.with_findings(*native.findings), native_stack_note=native.note)


def _why_not_held(snapshot: Snapshot) -> str:
    if Sees.EVERY_CELL not in snapshot.sees:
        return "Only an IPython kernel that has finished starting can be held for inspection."
    if not snapshot.launch.may_hold:
        return "Holding a crashed kernel is turned off (KernelDoctor.hold_seconds)."
    return "The kernel ended before it could be held: another handler or thread came first."


def _failed_launch(failure: LaunchFailed, masker: OutputMasker) -> Finding:
    error = failure.error
    code = errno.errorcode.get(getattr(error, "errno", None) or 0, "other")
    text = masker.text(f"{type(error).__name__}: {error}")[:1000]
    return Finding("launch-failed", text, {"error": code, "program": failure.program})
