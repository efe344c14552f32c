"""What a line is evidence of, and what it is not."""

import io

import pytest

from jupyter_kerneldoctor.diagnosis.loading import builtin_catalogue
from jupyter_kerneldoctor.diagnosis.logs.explaining import explain_stream, explain_text
from jupyter_kerneldoctor.incidents.fleet.record import Record, line_of
from jupyter_kerneldoctor.model import Exit

RESTART = "[I 10:00:03.000 ServerApp] KernelRestarter: restarting kernel (1/5), keep random ports"
OURS = "[W 10:00:01.000 ServerApp] Kernel 1f {} More: jupyter kerneldoctor show 2025-1"
RECORD = "[W 10:00:01.000 ServerApp] " + line_of(
    Record("2025-1", "2025-01-01T10:00:01Z", "death", "oom-kill", confidence="confirmed")
)


def explain(*lines):
    return explain_text("\n".join(lines), Exit(), builtin_catalogue()).diagnosis


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("Fatal error: The Python kernel is unresponsive.", "unknown"),
        (
            "It exited with exit code 137.\nThis may have been caused by an OOM error.",
            "killed-maybe-memory",
        ),
        ("The notebook ran out of memory.\nIt exited with exit code 137.", "oom-killer-logged"),
        (
            "It died. This could be caused by a\nsegmentation fault while calling the function",
            "unknown",
        ),
        (
            "Worker died. Some common causes include: it was killed by the OOM killer, SIGSEGV",
            "unknown",
        ),
        (
            "This could be caused by a segfault. The exit codes of the workers are {SIGKILL(-9)}",
            "worker-out-of-memory",
        ),
        ("  what():  Memory allocation failed on the GPU", "cuda-out-of-memory"),
        ("GLFW error: X11: no display\nContinue without GLFW.\nexit code 139", "segfault"),
        (
            "Marked /user.slice/a.scope for killing due to memory used (9) / total (9)",
            "oom-killer-logged",
        ),
        (
            'sending SIGTERM to process 7 uid 1 "python3": badness 9, VmRSS 9 MiB',
            "oom-killer-logged",
        ),
        ("sending SIGTERM when mem avail <= 10.00% and swap free <= 10.00%", "no-death"),
        ("TERM_FORCE_OWNER: job killed by owner without time for cleanup.", "job-cancelled"),
        ("TERM_SWAP: job killed after reaching LSF swap usage limit.", "oom-killer-logged"),
        ("Process terminated. Couldn't find a valid ICU package installed", "library-not-found"),
        ("cl.MemoryError: clEnqueueX failed: MEM_OBJECT_ALLOCATION_FAILURE", "cuda-out-of-memory"),
        ("could not allocate pinned host memory: CUDA_ERROR_OUT_OF_MEMORY\nKilled", "memory-error"),
        ("ggml_gallocr_reserve_n: failed to allocate CUDA0 buffer of size 9", "cuda-out-of-memory"),
        ("cannot load library 'a.so': b.so: undefined symbol: zlibVersion", "undefined-symbol"),
        (
            "RuntimeError: DataLoader worker (pid 7) of this run is killed by signal: Bus\nerror.",
            "shared-memory-full",
        ),
        (
            '  File "/home/ada/random.py", line 1, in <module>\nNameError: x',
            "shadowed-module-suspected",
        ),
        ('  File "/usr/lib/python3.9/random.py", line 1, in <module>\nNameError: x', "no-death"),
        ("Epoch 3/10 - loss: 0.31\nKeyError: 'a'", "no-death"),
        (f"Epoch 3/10 - loss: 0.31\n{RESTART}", "unknown"),
    ],
)
def test_the_cause(log, cause):
    assert explain(log).cause == cause


def test_no_allocation_is_stated_that_the_log_does_not_show():
    found = explain("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.")
    assert found.category == "out-of-memory" and "request" not in found.summary


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("Faulting module name: solver.dll, version: 1\nException code: 0xc0000005", "solver.dll"),
        ("F tensorflow/core/a.cc:1] Check failed: n > 0", "tensorflow"),
        ("Out of memory: Killed process 7 (postgres) total-vm:9kB", "postgres"),
        (">>> import os\n>>> import solver\nSegmentation fault (core dumped)", "import of solver"),
        ("gethostbyname failed, ada.local (errno 1)", "ada.local"),
    ],
)
def test_names_in_the_log_reach_the_summary(log, name):
    assert name in explain(log).summary


def test_our_own_verdict_stands_against_the_lines_around_it():
    found = explain("Segmentation fault", OURS.format("died."), RECORD, RESTART)
    assert (found.cause, found.confidence) == ("oom-kill", "confirmed")
    assert found.fixes[0].command == "jupyter kerneldoctor show 2025-1"


def test_a_line_of_ours_that_states_no_cause_is_no_evidence():
    ours = OURS.format("died. Evidence: Segmentation fault. Try: Look for std::bad_alloc.")
    assert explain(ours, RESTART).cause == "unknown"
    assert explain("Bus error", ours, RESTART).cause == "bus-error"


def test_a_later_death_that_we_did_not_watch_is_read_as_usual():
    later = RESTART.replace("10:00", "11:00")
    assert (
        explain(RECORD, RESTART, "[I 10:30:00.000 ServerApp] Saving", "Bus error", later).cause
        == "bus-error"
    )


def test_our_warning_is_no_death_and_its_log_never_says_to_install_us():
    warning = OURS.format("survived a fault. Evidence: CUDA out of memory.")
    assert explain(warning).cause == "no-death"
    assert "jupyter-kerneldoctor" not in str(explain(warning, RESTART).fixes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "before", ["✓ done\n", " 10%|██▍  |\r" * 9000, "\x1b[31mred\x1b[0m\n" * 9], ids=len
)
def test_what_is_not_prose_does_not_mislead_the_decoding(encoding, before):
    data = io.BytesIO(f"{before}\n段错误 (核心已转储)\n".encode(encoding))
    assert explain_stream(data, Exit(), builtin_catalogue()).diagnosis.cause == "segfault"


@pytest.mark.parametrize(
    "data",
    ["█▏ 1%\nBus error\n".encode() + b"\x81\xff" + b"!" * extra for extra in (0, 1)]
    + ["é\n\x1b[31mBus error\x1b[0m\n".encode(name) for name in ("utf-16-le", "utf-16-be")],
)
def test_a_log_with_stray_bytes_or_without_its_byte_order_mark_is_read(data):
    found = explain_stream(io.BytesIO(data), Exit(), builtin_catalogue())
    assert found.diagnosis.cause == "bus-error"
