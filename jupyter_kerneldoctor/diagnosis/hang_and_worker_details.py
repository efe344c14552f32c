"""Adds what is known of a dead worker or a hang to its diagnosis."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import (
    Activity,
    Clue,
    Diagnosis,
    Evidence,
    Fix,
    PythonFrame,
    ThreadActivity,
    WorkerDeath,
)
from .parsing.commands import mentions_python
from .parsing.terminal_text import one_line
from .toml_files import shared_fixes

_MOST_THREADS = 4
_FEWER_WORKERS = {
    "DataLoader": "Lower num_workers, prefetch_factor or batch_size: each worker holds batches.",
    "joblib": "Lower n_jobs: each worker holds its own copy of what it works on.",
    "Dask": "Use fewer Dask workers, or smaller partitions.",
}
_NO_WORKERS = {"DataLoader": "with num_workers=0", "joblib": "with n_jobs=1"}


def with_hang_or_worker_details(diagnosis: Diagnosis, evidence: Evidence) -> Diagnosis:
    if evidence.worker_death:
        return _of_worker(diagnosis, evidence, evidence.worker_death)
    if evidence.activity:
        clues = [Clue("system", each.text) for each in evidence.findings]
        clues += (Clue("stack", one_line(text)) for text in _whereabouts(evidence.activity))
        return replace(diagnosis, evidence=tuple(dict.fromkeys([*clues, *diagnosis.evidence])))
    return diagnosis


def _of_worker(diagnosis: Diagnosis, evidence: Evidence, death: WorkerDeath) -> Diagnosis:
    summary = diagnosis.summary
    if (death.program or "worker") not in summary:
        summary = f"{death.program or 'A worker'} died. {summary}"
    story = [diagnosis.explanation]
    if frame := _users_frame(evidence.python_stack):
        story.insert(0, f"The worker was in {_place(frame)}.")
    if death.blocks_cell:
        # A worker that is killed may have had no task.
        surely = "probably " * (evidence.exit.signal == "SIGKILL")
        summary = f"The cell will {surely}wait for ever. {summary}"
    if death.pool == "Pool":
        story.append("A Pool replaces a dead worker, and waits for its task for ever.")
    story.append("The kernel is alive, and has its variables.")
    who = death.program or f"a worker of {death.pool or 'the kernel'}"
    pid = f" (pid {death.worker.pid})" if death.worker.pid else ""
    apart = shared_fixes()["child-process"]["text"]
    fixes = [fix for fix in diagnosis.fixes if fix.text != apart]
    first, then = (
        [*_first_fixes(diagnosis, death, evidence.runtime.os)],
        [*_further_fixes(diagnosis, evidence, death)],
    )
    # With neither a line nor a message, the way to get the line is the best that we have.
    ahead = int(bool(evidence.python_stack) or diagnosis.category != "memory-fault")
    return replace(
        diagnosis,
        summary=one_line(summary),
        explanation=one_line(" ".join(story)),
        evidence=(*diagnosis.evidence, Clue("system", f"The process was {who}{pid}.")),
        fixes=(*first, *fixes[:ahead], *then, *fixes[ahead:]),
    )


def _first_fixes(diagnosis: Diagnosis, death: WorkerDeath, os: str | None) -> Iterator[Fix]:
    if death.blocks_cell and os == "windows":
        yield Fix(
            "Restart the kernel: on Windows an interrupt does not end this wait. Then use "
            "concurrent.futures.ProcessPoolExecutor, which raises an error instead of waiting."
        )
    elif death.blocks_cell:
        yield Fix("Interrupt the kernel to end the wait, twice if need be. Your variables stay.")
    if diagnosis.category == "out-of-memory" and not death.program:
        usual = "Use fewer workers: each holds its own copy of what it works on."
        yield Fix(_FEWER_WORKERS.get(death.pool or "", usual))


def _further_fixes(diagnosis: Diagnosis, evidence: Evidence, death: WorkerDeath) -> Iterator[Fix]:
    has_crashed = evidence.exit.signal not in (None, "SIGKILL", "SIGTERM")
    if has_crashed and not death.program:
        how = _NO_WORKERS.get(death.pool or "", "in a plain loop")
        yield Fix(f"Run the same work {how}. If the kernel then crashes, you get the library too.")
    elif has_crashed and not evidence.python_stack and mentions_python(death.worker.command):
        yield Fix("To get the line, run the command again with python -X faulthandler.")
    if death.pool == "Pool":
        yield Fix("Use concurrent.futures.ProcessPoolExecutor, which raises an error instead.")


def _whereabouts(activity: Activity) -> Iterator[str]:
    yield activity.summary
    others = [each for each in activity.threads[1:] if _users_frame(each.python_stack)]
    for each in others[:_MOST_THREADS] + list(activity.workers[:2]):
        name = (
            f"The thread {each.name}" if isinstance(each, ThreadActivity) else f"Worker {each.pid}"
        )
        frame = _users_frame(each.python_stack)
        yield f"{name} is {each.doing}" + (f", in {_place(frame)}." if frame else ".")


def _users_frame(stack: tuple[PythonFrame, ...]) -> PythonFrame | None:
    return next((frame for frame in stack if frame.file.startswith("<cell ")), None)


def _place(frame: PythonFrame) -> str:
    place = f"In [{frame.file[6:-1]}], line {frame.line}"
    return place if frame.function.startswith("<") else f"{frame.function} ({place})"
