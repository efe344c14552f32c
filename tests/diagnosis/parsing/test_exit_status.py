import signal
import sys

import pytest

from jupyter_kerneldoctor.diagnosis.engine import diagnose
from jupyter_kerneldoctor.diagnosis.logs.explaining import explain_text
from jupyter_kerneldoctor.diagnosis.parsing.dumps import FATAL
from jupyter_kerneldoctor.diagnosis.parsing.exit_status import (
    exit_of,
    is_inferred,
    on_system,
    read_exit,
)
from jupyter_kerneldoctor.model import Evidence, Exit, Finding, NativeFrame, PythonFrame
from tests.diagnosis.examples import CATALOGUE

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals")
HARMLESS = ["SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU"]
STACK = (PythonFrame("<cell 1>", 1, "<module>"),)


def watched(exit, **fields):
    return diagnose(Evidence(exit=exit, **{"phase": "executing", **fields}), CATALOGUE)


def logged(text, typed=None):
    return explain_text(text, read_exit(typed), CATALOGUE).diagnosis


@posix
@pytest.mark.parametrize(
    ("returncode", "wrapped", "expected"),
    [
        (None, True, Exit()),
        (0, True, Exit(0)),
        (-1, False, Exit(signal="SIGHUP")),
        (-11, True, Exit(signal="SIGSEGV")),
        (-40, False, Exit(signal="SIG40")),
        (139, False, Exit(139)),
        (139, True, Exit(139, "SIGSEGV")),
        (247, True, Exit(247, "SIGKILL")),
        (128, True, Exit(128)),
        (255, True, Exit(255)),
    ],
)
def test_a_real_process(returncode, wrapped, expected):
    assert exit_of(returncode, wrapped) == expected


@posix
def test_the_table_agrees_with_this_machine():
    for number in range(1, 32):
        name = exit_of(128 + number, wrapped=True).signal
        assert name is None or getattr(signal, name) == number


@posix
@pytest.mark.parametrize("name", HARMLESS)
def test_a_signal_that_ends_nothing_is_never_a_status(name):
    code = 128 + getattr(signal, name)
    assert exit_of(code, wrapped=True) == Exit(code)
    for os in ("linux", "macos", "windows", None):
        assert name not in {read_exit(number, os).signal for number in range(-64, 256)}
    with pytest.raises(ValueError, match="not an exit status"):
        read_exit(name)


def test_145_is_a_plain_code():
    assert logged("", 145).evidence[0].text == "Exited with code 145."


def test_minus_one_is_an_ordinary_failure_typed_or_logged():
    assert read_exit(-1) == Exit(2**32 - 1)
    assert logged("", -1) == logged("Kernel died with exit code -1")


def test_only_a_signal_that_the_code_stands_for_is_inferred():
    assert is_inferred(Exit(139, "SIGSEGV")) and is_inferred(Exit(138, "SIGBUS"))
    assert not any(map(is_inferred, [Exit(139), Exit(signal="SIGSEGV"), Exit(1, "SIGSEGV")]))


def test_another_system_changes_only_what_was_inferred():
    assert on_system(read_exit(139), "windows") == Exit(139)
    assert on_system(read_exit(158), "macos") == Exit(158, "SIGUSR1")
    assert on_system(read_exit(144), "macos") == Exit(144)
    for exit in (Exit(), Exit(signal="SIGBUS"), Exit(1, "SIGSEGV")):
        assert on_system(exit, "macos") == exit


@pytest.mark.skipif(sys.platform != "linux", reason="a log's numbers are Linux's")
@pytest.mark.parametrize("code", [*range(129, 160), 245, 247, 250])
def test_a_code_gives_one_verdict_whichever_way_it_came(code):
    found = [
        logged("", code),
        logged(f"Kernel died with exit code {code}"),
        watched(exit_of(code), phase="unknown"),
        watched(exit_of(code, wrapped=True), phase="unknown"),
    ]
    assert len({(each.cause, each.confidence) for each in found}) == 1
    assert found[0].confidence != "confirmed"


def test_other_evidence_confirms_a_code():
    crash, kill = Exit(139, "SIGSEGV"), Exit(137, "SIGKILL")
    assert watched(crash).confidence == "likely"
    for found in (
        watched(crash, python_stack=STACK),
        watched(crash, native_stack=(NativeFrame("f", "/e/a.so"),)),
        watched(crash, stderr="Segmentation fault (core dumped)"),
        watched(Exit(1, "SIGSEGV")),
        logged(f"{FATAL}Segmentation fault", 139),
    ):
        assert (found.cause, found.confidence) == ("segfault", "confirmed")
    found = watched(kill, findings=(Finding("oom-confirmed", "The system killed it."),))
    assert (found.category, found.confidence) == ("out-of-memory", "confirmed")


def test_a_stack_dumped_on_request_confirms_nothing():
    assert watched(Exit(137, "SIGKILL"), python_stack=STACK).confidence == "likely"
    stack = 'Stack (most recent call first):\n  File "a.py", line 1 in f'
    assert logged(stack, 139).confidence == "likely"
