"""This module reads what macOS itself records of a death: a crash report, or a kill for memory."""

import contextlib
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...model import Finding, NativeFrame, Runtime
from ...serial import Json
from ..installs.disk import Budget, read_text
from ..installs.packages import python_packages

_FOLDERS = ("~/Library/Logs/DiagnosticReports", "/Library/Logs/DiagnosticReports")
_LONGEST_REPORT, _MOST_REPORTS, _MOST_FRAMES = 16 << 20, 50, 200
_REPORT_SECONDS, _LOOK_SECONDS, _LOG_SECONDS = 10, 0.25, 15
_NO_REPORT = f"macOS had written no crash report after {_REPORT_SECONDS} s."
_SEARCH_LOG = [
    *("log", "show", "--last", "2m", "--style", "compact", "--predicate"),
    'processID == 0 AND (eventMessage CONTAINS "memorystatus" OR eventMessage CONTAINS "low swap")',
]
_KILLED_IN_LOG = re.compile(
    r"(?:memorystatus|low swap): killing(?!_idle)[ _].*?(?:pid (\d+)|\[(\d+)\]).*"
)


@dataclass(frozen=True)
class Death:
    pid: int
    time: float
    runtime: Runtime


@dataclass(frozen=True)
class Report:
    frames: tuple[NativeFrame, ...] = ()
    findings: tuple[Finding, ...] = ()
    note: str | None = None


def await_crash_report(death: Death) -> Report:
    """Wait for the crash report, which macOS writes a few seconds after the death."""
    deadline = time.monotonic() + _REPORT_SECONDS
    while time.monotonic() < deadline:
        for body in _reports_since(death.time):
            if body.get("pid") == death.pid and "threads" in body:
                return _read_crash(body, death.runtime)
        time.sleep(_LOOK_SECONDS)
    return Report(note=_NO_REPORT)


def find_kill_for_memory(death: Death) -> Report:
    texts = [*_kills_in_log(death.pid), *_jetsam_kills(death)]
    return Report(findings=tuple(Finding("oom-confirmed", text) for text in texts[:1]))


def _kills_in_log(pid: int) -> Iterator[str]:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        log = subprocess.run(_SEARCH_LOG, capture_output=True, timeout=_LOG_SECONDS).stdout
        for kill in _KILLED_IN_LOG.finditer(log.decode(errors="replace")):
            if int(kill[1] or kill[2]) == pid:
                yield f"The system log says: {kill[0][:300]}"


def _jetsam_kills(death: Death) -> Iterator[str]:
    """Find the kill in a Jetsam report, which gives a reason only for the killed processes."""
    for body in _reports_since(death.time):
        for process in body.get("processes", ()):
            if (
                process.get("pid") == death.pid
                and process.get("reason", "idle-exit") != "idle-exit"
            ):
                yield f"macOS reports that it killed the kernel for memory ({process['reason']})."


def _reports_since(moment: float) -> Iterator[Json]:
    """Yield the body of each recent report, and skip any that is half written."""
    paths = (path for folder in _FOLDERS for path in Path(folder).expanduser().glob("*.ips"))
    recent: list[Path] = []
    with contextlib.suppress(OSError):
        recent += (path for path in paths if path.stat().st_mtime >= moment - 5)
    for path in recent[:_MOST_REPORTS]:
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            yield dict(json.loads(read_text(str(path), _LONGEST_REPORT).partition("\n")[2]))


def _read_crash(body: Json, runtime: Runtime) -> Report:
    try:
        images = [image.get("path") or image.get("name") for image in body["usedImages"]]
        stack = _crashed_thread(body)["frames"]
        frames = [NativeFrame(each.get("symbol"), images[each["imageIndex"]]) for each in stack]
    except (KeyError, IndexError, TypeError, AttributeError):
        return Report(note="The crash report of macOS has no stack for the crashed thread.")
    # Above the last of these are signal handlers, such as faulthandler's.
    handlers = [at for at, frame in enumerate(frames) if frame.function == "_sigtramp"]
    frames = frames[handlers[-1] + 1 if handlers else 0 :][:_MOST_FRAMES]
    paths = _true_paths({frame.library or "" for frame in frames}, runtime)
    named = (NativeFrame(f.function, paths.get(f.library or "", f.library)) for f in frames)
    findings = []
    if "stack size exceeded" in str(body.get("exception", "")).lower():
        findings.append(Finding("stack-exhausted", "macOS says that the thread's stack ran out."))
    return Report(tuple(frame for frame in named if frame.function or frame.library), (*findings,))


def _crashed_thread(body: Json) -> Json:
    """A held kernel is ended by a second signal, which macOS may have given to any thread."""
    for thread in body["threads"]:
        symbols = [frame.get("symbol") for frame in thread.get("frames", ())]
        if "faulthandler_fatal_error" in symbols:
            return dict(thread)
    return dict(body["threads"][body["faultingThread"]])


def _true_paths(paths: set[str], runtime: Runtime) -> dict[str, str]:
    """Find the files behind shortened paths, such as /Users/USER/*/libomp.dylib, by their names."""
    hidden = {os.path.basename(path): path for path in paths if "/*/" in path}
    found: dict[str, set[str]] = {name: set() for name in hidden}
    budget = Budget()
    for site in runtime.import_path if hidden else ():
        for name in hidden:
            if os.path.isfile(loose := os.path.join(site, name)):
                found[name].add(loose)
        for package in python_packages(site):
            for file in () if budget.spent else package.files():
                if (name := os.path.basename(file)) in found:
                    found[name].add(os.path.normpath(os.path.join(site, file)))
    return {hidden[name]: files.pop() for name, files in found.items() if len(files) == 1}
