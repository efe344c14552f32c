"""A real process dies here, and what macOS would record of it is put where macOS puts it."""

import ctypes
import json
import os
import queue
import subprocess
import sys

import pytest

from jupyter_kerneldoctor.config import KernelDoctor
from jupyter_kerneldoctor.incidents.manager import IncidentManager
from jupyter_kerneldoctor.model import Runtime
from jupyter_kerneldoctor.monitor.kernel_monitor import KernelMonitor
from jupyter_kerneldoctor.monitor.local_sources import LocalSources
from jupyter_kerneldoctor.monitor.state.events import Sees
from jupyter_kerneldoctor.monitor.state.snapshot import Launch
from jupyter_kerneldoctor.probe.footprint import footprint
from jupyter_kerneldoctor.system.macos import crash_reports
from tests.harness import OWN_FAILURE, PATIENCE

KERNEL, LIBC = "/usr/lib/system/libsystem_kernel.dylib", "/usr/lib/system/libsystem_c.dylib"
PTHREAD = "/usr/lib/system/libsystem_pthread.dylib"
PYTHON = "/Library/Frameworks/Python.framework/Versions/3.12/Python"
RAISED = [("__pthread_kill", KERNEL), ("pthread_kill", PTHREAD)]
BY_FAULTHANDLER = [*RAISED, ("raise", LIBC), ("faulthandler_fatal_error", PYTHON)]
BY_FAULTHANDLER += [("_sigtramp", "/usr/lib/system/libsystem_platform.dylib")]
FROM_PYTHON = [("cfunction_call", PYTHON), ("_PyEval_EvalFrameDefault", PYTHON)]
HIDDEN = "/Users/USER/*/libtrees.dylib"


def crash_report(signal, kind, frames, thread=0, **exception):
    """As macOS 12 and later write one. The first image stands for addresses in no file."""
    paths = list(dict.fromkeys(path for _, path in frames if path))
    images = [{"size": 0, "source": "A", "base": 0}]
    images += [{"source": "P", "path": each, "name": os.path.basename(each)} for each in paths]
    stack = [
        {"imageOffset": 4096, "imageIndex": paths.index(path) + 1 if path else 0}
        | ({"symbol": symbol, "symbolLocation": 8} if symbol else {})
        for symbol, path in frames
    ]
    waiting = {"frames": [{"symbol": "__psynch_cvwait", "imageIndex": 0}]}
    return lambda pid: {
        "pid": pid,
        "exception": {"type": kind, "signal": signal, **exception},
        "faultingThread": thread,
        "threads": [*[waiting] * thread, {"triggered": True, "frames": stack}],
        "usedImages": images,
    }


@pytest.fixture
def die(tmp_path, monkeypatch, caplog):
    reports, site = tmp_path / "Library" / "Logs" / "DiagnosticReports", tmp_path / "site-packages"
    for folder in (reports, site / "trees" / "lib", site / "trees-4.1.dist-info"):
        folder.mkdir(parents=True)
    (site / "trees" / "lib" / "libtrees.dylib").touch()
    (site / "trees-4.1.dist-info" / "RECORD").write_text("trees/lib/libtrees.dylib,,\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(crash_reports, "_SEARCH_LOG", ["cat", str(tmp_path / "system.log")])
    settings, verdicts = KernelDoctor(), queue.SimpleQueue()
    monitor = KernelMonitor(settings, IncidentManager(settings, print, [verdicts.put]), print)
    monitor.start()

    def die(signal, report=None, log=""):
        runtime = Runtime("macos", language="python", import_path=(str(site),))
        watcher = monitor.watch(Launch("kernel", None, runtime, Sees.START | Sees.OUTPUT), None)
        sources = LocalSources(monitor, watcher)
        command = [sys.executable, "-c", f"input(); import signal as s; s.raise_signal(s.{signal})"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, **sources.prepare({}, None))
        sources.after_launch(process, None)
        (tmp_path / "system.log").write_text(log.format(pid=process.pid))
        (reports / "half-written.ips").write_text('{"bug_type":"309"}\n{"pid" : ')
        for pid in (process.pid + 1, process.pid) if report else ():
            body = json.dumps(report(pid), indent=2, separators=(",", " : ")).replace("/", "\\/")
            (reports / f"Python-{pid}.ips").write_text(f'{{"app_name":"Python"}}\n{body}')
        with process.stdin:
            process.stdin.write(b"\n")
        return verdicts.get(timeout=PATIENCE)

    yield die
    monitor.close()
    assert OWN_FAILURE not in caplog.text


def test_a_fault_beneath_faulthandler_in_a_hidden_folder(die, tmp_path):
    frames = [*BY_FAULTHANDLER, ("trees::Split(int, float const*)", HIDDEN), *FROM_PYTHON]
    death = die("SIGSEGV", crash_report("SIGSEGV", "EXC_BAD_ACCESS", frames))
    assert (death.culprit.package, death.culprit.version) == ("trees", "4.1")
    assert death.culprit.library == str(tmp_path / "site-packages/trees/lib/libtrees.dylib")
    assert death.native_stack[0].function.startswith("trees::Split")


def test_an_abort_on_another_thread(die):
    frames = [*RAISED, ("abort", LIBC), ("grow", HIDDEN), ("_pthread_start", PTHREAD)]
    death = die("SIGABRT", crash_report("SIGABRT", "EXC_CRASH", frames, thread=18))
    assert (death.culprit.package, death.culprit.function) == ("trees", "grow")


def test_a_held_thread_is_found_though_another_took_the_last_signal(die):
    frames = [("sleep", LIBC), *BY_FAULTHANDLER, ("grow", HIDDEN), ("_pthread_start", PTHREAD)]
    report = crash_report("SIGSEGV", "EXC_CRASH", frames, thread=3)
    assert (
        die("SIGSEGV", lambda pid: report(pid) | {"faultingThread": 0}).culprit.function == "grow"
    )


def test_an_objective_c_exception_blames_no_system_framework(die):
    appkit = "/System/Library/Frameworks/AppKit.framework/Versions/C/AppKit"
    frames = [*RAISED, ("abort", LIBC), ("objc_exception_throw", "/usr/lib/libobjc.A.dylib")]
    frames += [("-[NSWindow init]", appkit), ("show", HIDDEN), *FROM_PYTHON]
    assert die("SIGABRT", crash_report("SIGABRT", "EXC_CRASH", frames)).culprit.function == "show"


def test_an_illegal_instruction_with_no_symbols(die):
    frames = [(None, None), (None, "/opt/homebrew/*/libfast.dylib"), *FROM_PYTHON]
    death = die("SIGILL", crash_report("SIGILL", "EXC_BAD_INSTRUCTION", frames))
    assert (death.diagnosis.category, death.culprit.package) == ("cpu-instruction", None)
    assert death.culprit.library.endswith("libfast.dylib")


def test_a_stack_overflow_arrives_as_a_bus_error(die):
    message = "Thread stack size exceeded due to excessive recursion"
    report = crash_report("SIGBUS", "EXC_BAD_ACCESS", [("walk", HIDDEN)] * 511, message=message)
    death = die("SIGBUS", report)
    assert (death.diagnosis.category, len(death.native_stack)) == ("stack-overflow", 200)


def test_with_no_report_the_verdict_says_so(die, monkeypatch):
    monkeypatch.setattr(crash_reports, "_REPORT_SECONDS", 0.3)
    death = die("SIGSEGV")
    assert death.diagnosis.category == "memory-fault" and "no crash" in death.native_stack_note


def jetsam(**ours):
    return lambda pid: {"processes": [{"pid": 1}, {"pid": pid, "rpages": 900_000, **ours}]}


@pytest.mark.parametrize(
    ("report", "log", "category"),
    [
        (jetsam(reason="vm-compressor-space-shortage"), "", "out-of-memory"),
        (None, "memorystatus: killing largest compressed process py [{pid}] 9 MB", "out-of-memory"),
        (None, "low swap: killing largest compressed process with pid {pid} (py)", "out-of-memory"),
        (jetsam(), "memorystatus: killing largest compressed process py [{pid}0] 9 MB", "killed"),
    ],
)
def test_a_kill_is_for_memory_only_if_the_system_says_so(die, report, log, category):
    assert die("SIGKILL", report, log).diagnosis.category == category


def test_the_footprint_is_read_from_its_place_in_rusage_info_v0():
    counts = (
        "user system idle_wakeups interrupt_wakeups pageins wired resident footprint start exit"
    )

    class Usage(ctypes.Structure):
        _fields_ = [("uuid", ctypes.c_uint8 * 16), *((n, ctypes.c_uint64) for n in counts.split())]

    class Libc:
        def proc_pid_rusage(self, pid, flavor, buffer):
            usage = Usage.from_buffer(buffer)
            usage.resident, usage.footprint = 1 << 20, 5 << 30
            return 0 if (pid, flavor) == (7, 0) else -1

    assert (footprint(7, Libc()), footprint(8, Libc())) == (5 << 30, 0)
