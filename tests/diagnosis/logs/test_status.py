import pytest

from jupyter_kerneldoctor.diagnosis.logs.errors import LogError
from jupyter_kerneldoctor.diagnosis.logs.status import parse_exit, stated_exit
from jupyter_kerneldoctor.diagnosis.parsing.exit_status import on_system
from jupyter_kerneldoctor.model import Exit

ACCESS_VIOLATION = Exit(code=3221225477)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, "", "  "], Exit()),
        (["SIGSEGV", "segv", " SigSegv ", -11, "-11", "\u221211"], Exit(signal="SIGSEGV")),
        ([137, "137"], Exit(137, "SIGKILL")),
        ([0, "0"], Exit(0)),
        ([9, "9"], Exit(9)),
        ([255], Exit(255)),
        ([3221225477, -1073741819, "-1073741819", "0xC0000005", "c0000005"], ACCESS_VIOLATION),
    ],
)
def test_every_spelling_gives_one_status(values, expected):
    assert {parse_exit(value) for value in values} == {expected}


@pytest.mark.parametrize(
    "value", ["SIGNOPE", "1.5", "9" * 5000, "0x", 2**32, -(2**31) - 1, True, 1.0, [], "1_0"]
)
def test_anything_else_is_refused_in_a_short_message(value):
    with pytest.raises(LogError, match=r"^.{1,60} is not an exit status\. Give a signal"):
        parse_exit(value)


def test_a_number_too_long_to_print_is_refused():
    with pytest.raises(LogError):
        parse_exit(10**5000)


def test_signal_numbers_follow_the_system_of_the_log():
    assert on_system(parse_exit(138), "macos") == Exit(138, "SIGBUS")
    assert on_system(parse_exit(138), "linux") == Exit(138, "SIGUSR1")
    assert stated_exit(["kernel process died ExitCode: 139, Reason:"], "windows") == Exit(139)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "Disposing session as kernel process died ExitCode: 3221225477, Reason:",
            ACCESS_VIOLATION,
        ),
        ("Disposing session as kernel process died ExitCode: undefined, Reason:", Exit()),
        ("Raw kernel process exited code: 3", Exit(3)),
        ("Kernel died with exit code 1.", Exit(1)),
        ("Process finished with exit code -1073741819 (0xC0000005)", ACCESS_VIOLATION),
        ("Process finished with exit code -1", Exit(2**32 - 1)),
        ("    Exit Code:    137", Exit(137, "SIGKILL")),
        ("notebook_1 exited with code 134", Exit(134, "SIGABRT")),
        ("nvcc failed with exit status 1", Exit()),
        ("DataLoader worker (pid 7) exited unexpectedly with exit code -9", Exit()),
    ],
)
def test_a_stated_status_counts_only_when_it_is_the_kernels(line, expected):
    assert stated_exit([line], None) == expected


def test_a_tools_crash_long_before_the_death_is_not_the_status():
    assert stated_exit(["ffmpeg: exit code 139", *["epoch done"] * 20], None) == Exit()
