import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from jupyter_kerneldoctor.diagnosis.loading import builtin_catalogue
from jupyter_kerneldoctor.diagnosis.logs import explaining
from jupyter_kerneldoctor.diagnosis.logs.errors import LogError
from jupyter_kerneldoctor.diagnosis.logs.explaining import explain_text
from jupyter_kerneldoctor.diagnosis.logs.status import parse_exit
from jupyter_kerneldoctor.model import Exit, PythonFrame
from jupyter_kerneldoctor.serial import to_json

from .samples import (
    BAD_ALLOC,
    KERNEL,
    NOISE,
    OPENMP,
    OTHER_KERNEL,
    RESTARTING,
    SEGFAULT,
    categories,
    explain,
    restart,
    server,
)

OOM, CONFLICT, FAULT = "out-of-memory", "runtime-conflict", "memory-fault"
DISPOSING = "[error] Disposing session as kernel process died ExitCode: {}, Reason: {}"


@pytest.fixture
def evidence(monkeypatch):
    """What the engine is given for a log's latest death."""
    monkeypatch.setattr(explaining, "diagnose", lambda evidence, catalogue: _Seen(evidence))
    return lambda *parts: explain(*parts).diagnosis.evidence


class _Seen:
    category = confidence = "unknown"

    def __init__(self, evidence):
        self.evidence = evidence


def test_each_death_has_its_own_cause_newest_first():
    log = [BAD_ALLOC, restart("10:00:00"), OPENMP, restart("11:00:00"), NOISE, restart("12:00:00")]
    assert categories(*log) == ["unknown", CONFLICT, OOM]
    assert categories(*"\n".join(log).split("\n")[::-1]) == ["unknown", CONFLICT, OOM]


def test_a_given_status_belongs_to_the_latest_death():
    log = [restart("10:00:00"), restart("11:00:00")]
    assert categories(*log, exit="SIGSEGV") == [FAULT, "unknown"]


def test_a_status_needs_no_text_but_something_is_needed():
    assert explain_text("", parse_exit(139), builtin_catalogue()).diagnosis.category == FAULT
    with pytest.raises(LogError, match="empty"):
        explain_text(" \n", Exit(), builtin_catalogue())


def test_a_restart_loop_is_one_death():
    rounds = [f"{OPENMP}\n{restart(f'11:00:{3 * n:02}', n, 'new')}" for n in range(1, 5)]
    gave_up = server("11:00:15", "AsyncIOLoopKernelRestarter: restart failed")
    earlier = [BAD_ALLOC, restart("10:00:00")]
    assert categories(*earlier, *rounds, OPENMP, gave_up) == [CONFLICT, OOM]
    assert categories(*earlier, *rounds, OPENMP) == [CONFLICT, OOM]


def test_a_quick_second_death_of_another_cause_is_not_a_loop():
    assert categories(BAD_ALLOC, restart("10:00:00"), OPENMP, restart("10:00:06", 2)) == [
        CONFLICT,
        OOM,
    ]


def test_a_notice_logged_twice_is_one_death():
    notice = server("10:00:00", RESTARTING)
    assert categories(BAD_ALLOC, notice, notice) == [OOM]
    assert categories(BAD_ALLOC, "Kernel died, restarting", notice) == [OOM]


def test_only_the_latest_deaths_are_listed():
    log = [BAD_ALLOC, *(restart(f"10:{minute:02}:00") for minute in range(30))]
    assert categories(*log) == ["unknown"] * explaining.MAX_DEATHS


def test_last_words_may_arrive_after_the_notice():
    assert categories(restart("10:00:00"), NOISE, BAD_ALLOC) == [OOM]
    late = [restart("10:00:00"), BAD_ALLOC, server("10:00:01", "Restoring connection")]
    assert categories(*late, restart("11:00:00")) == ["unknown", OOM]


def test_last_words_long_after_the_notice_are_another_death():
    log = [restart("10:00:00"), server("11:00:00", "Saving file"), BAD_ALLOC]
    assert categories(*log) == [OOM, "unknown"]
    assert categories(OPENMP, restart("10:00:00"), SEGFAULT) == [FAULT, CONFLICT]


def test_the_next_lifes_noise_is_no_death():
    assert categories(BAD_ALLOC, restart("10:00:00"), NOISE, server("10:05:00", "Saving")) == [OOM]


@pytest.mark.parametrize("verb", ["started", "restarted"])
def test_output_from_before_the_kernel_started_did_not_kill_it(verb):
    log = [BAD_ALLOC, server("10:00:00", f"Kernel {verb}: {KERNEL}"), restart("11:00:00")]
    assert categories(*log) == ["unknown", OOM]


def test_stopping_the_server_is_a_death_only_when_there_is_no_other():
    stop = [server("12:00:00", "received signal 15, stopping"), "Terminated"]
    assert categories(BAD_ALLOC, restart("10:00:00"), *stop) == [OOM]
    assert categories(restart("10:00:00"), *stop) == ["unknown"]
    assert categories(NOISE, *stop) == ["killed"]


def test_another_kernels_start_does_not_hide_the_cause():
    log = [BAD_ALLOC, server("10:00:00", f"Kernel started: {OTHER_KERNEL}"), restart("10:00:09")]
    assert categories(*log) == [OOM]


def test_a_kernel_can_fail_before_the_server_says_that_it_started():
    log = [OPENMP, server("10:00:00", f"Kernel started: {KERNEL}"), restart("10:00:03")]
    assert categories(*log) == [CONFLICT]


def test_vs_code_quotes_the_cause_after_its_notices():
    def life(hour, code, reason):
        return [
            f"{hour}:00:00.000 [info] Launching Raw Kernel Python 3",
            f"{hour}:10:00.000 {DISPOSING.format(code, NOISE)}",
            reason,
            f"{hour}:10:00.001 [info] Dispose Kernel process 42.",
            f"{hour}:10:00.002 [error] Raw kernel process exited code: {code}",
        ]

    log = [*life(10, "undefined", BAD_ALLOC), *life(11, 3, OPENMP), *life(12, 3221225477, "")]
    assert categories(*log) == [FAULT, CONFLICT, OOM]


def test_spyder_restarts_after_each_crash():
    log = [BAD_ALLOC, "Restarting kernel...", SEGFAULT, "Restarting kernel...", "In [1]:"]
    assert categories(*log) == [FAULT, OOM]


@pytest.mark.parametrize(
    ("line", "os", "interpreter"),
    [
        ("/home/a/env/bin/python3: No module named ipykernel", "linux", "/home/a/env/bin/python3"),
        (
            r"[info] Process Execution: c:\My Envs\a\python.exe -m ipykernel_launcher --f=k.json",
            "windows",
            r"c:\My Envs\a\python.exe",
        ),
        ("Starting kernel: ['/Users/a/bin/python', '-m']", "macos", "/Users/a/bin/python"),
        ("Process Execution: ~/a/bin/python -m ipykernel_launcher", None, None),
        (
            "Workspace folder ~/w, Home = /home/a\nProcess Execution: ~/bin/python -m ipykernel",
            "linux",
            "/home/a/bin/python",
        ),
        ("/tmp/$(id)/python: No module named ipykernel", None, None),
        (r"/home/a/x.py was built in C:\build", None, None),
    ],
)
def test_the_system_and_interpreter_come_from_the_log(evidence, line, os, interpreter):
    runtime = evidence(line).runtime
    assert (runtime.os, runtime.interpreter) == (os, interpreter)


def test_the_stack_is_the_dying_threads(evidence):
    dump = [
        "Thread 0x01 (most recent call first):",
        '  File "/lib/threading.py", line 9 in wait',
        "Current thread 0x02 (most recent call first):",
        *['  File "/lib/tree.py", line 5 in walk'] * 2,
        '  File "/tmp/ipykernel_7/123.py", line 2 in <module>',
    ]
    walk = PythonFrame("/lib/tree.py", 5, "walk")
    assert evidence(SEGFAULT, *dump).python_stack == (
        walk,
        walk,
        PythonFrame("<cell>", 2, "<module>"),
    )


def test_only_a_kernel_that_never_ran_died_at_startup(evidence):
    assert evidence(restart("10:00:00", 1, "new"), restart("10:00:03", 2, "new")).phase == "startup"
    assert evidence(restart("10:00:00"), restart("10:00:06", 2)).phase == "unknown"


PIECES = [
    *(BAD_ALLOC, SEGFAULT, RESTARTING, restart("10:00:00", 3), DISPOSING.format(3, "")),
    *(f"Kernel started: {KERNEL}", "Restarting kernel...", "exit code 99999999999", "1700000000"),
    *("Timestamp,Level,Message", '"Feb 30, 2025, 99:00:00 PM",INFO,"', "0000-00-00T1:00:00Z "),
    *("|1:00|INFO|", '{"time": ', '{"msg": "', "&#55357;", "\\ud800", "\\n", "\x1b[", "\n", "\r"),
    *('"', "}", "[", ",", "\t", "\0", "\u2028"),
]


@seed(3)
@settings(max_examples=400, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=6), max_size=30),
    st.sampled_from([b"", b"\n"]),
    st.sampled_from([None, 137, "0xC0000005"]),
)
def test_no_bytes_raise_anything_but_a_refusal(pieces, separator, exit):
    try:
        explanation = explain(separator.join(pieces), exit=exit)
    except LogError:
        return
    assert json.dumps(to_json(explanation), ensure_ascii=False).encode()
