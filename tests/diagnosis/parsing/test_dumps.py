import subprocess
import sys

import pytest

from jupyter_kerneldoctor.diagnosis.parsing.dumps import FATAL, Dump, last_dump
from jupyter_kerneldoctor.model import PythonFrame

CURRENT = "Current thread 0x00007f01 (most recent call first):"
LINES = ['  File "/e/tree.py", line 5 in walk', '  File "/e/main.py", line ??? in <module>']
FRAMES = (PythonFrame("/e/tree.py", 5, "walk"), PythonFrame("/e/main.py", None, "<module>"))
OTHER = ["Thread 0x00007f02 (most recent call first):", '  File "/e/queue.py", line 9 in get']
CRASH = [f"{FATAL}Segmentation fault", "", *OTHER, "", CURRENT, *LINES, "", *OTHER]


def dump_of(*lines):
    return last_dump("\n".join(lines))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals")
@pytest.mark.parametrize("all_threads", [True, False])
@pytest.mark.parametrize("name", ["SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE"])
def test_a_real_dump(tmp_path, name, all_threads):
    script = tmp_path / 'é "数" 🐍.py'
    script.write_text(
        "import faulthandler, resource, signal\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        f"faulthandler.enable(all_threads={all_threads})\n"
        f"def größe(): signal.raise_signal(signal.{name})\n"
        "größe()\n",
        encoding="utf-8",
    )
    stderr = subprocess.run([sys.executable, script], capture_output=True, text=True).stderr
    frames = (PythonFrame(str(script), 4, "größe"), PythonFrame(str(script), 5, "<module>"))
    assert last_dump(stderr) == Dump(name, frames)


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n\n", "\nweb_1 | ", " "])
def test_only_the_crashed_thread_counts_however_the_lines_were_pasted(between):
    assert last_dump(between.join(CRASH)) == Dump("SIGSEGV", FRAMES)


def test_the_latest_crash_hides_all_before_it():
    assert dump_of(*CRASH, f"{FATAL}Aborted", CURRENT, LINES[0]) == Dump("SIGABRT", FRAMES[:1])
    assert dump_of(*CRASH, f"{FATAL}Aborted") == Dump("SIGABRT", ())


def test_without_a_crash_it_is_the_latest_stack():
    heading = "Stack (most recent call first):"
    assert dump_of(heading, OTHER[1], heading, *LINES) == Dump(None, FRAMES)


@pytest.mark.parametrize(
    "first", ["Windows fatal exception: access violation", f"{FATAL}_enter_buffered_busy: no lock"]
)
def test_a_crash_that_is_no_signal_has_frames_and_hides_earlier_ones(first):
    assert dump_of(*CRASH, first, "", "Main thread:", CURRENT, *LINES) == Dump(None, FRAMES)
    assert dump_of(*CRASH, first) == Dump(None, ())


def test_a_crash_in_the_garbage_collector_keeps_its_frames():
    assert dump_of(CURRENT, "  Garbage-collecting", *LINES).frames == FRAMES


def test_a_named_thread_and_the_c_stack_of_python_3_14():
    named = "Current thread 0x00007f01 [worker] (most recent call first):"
    c_stack = "Current thread's C stack trace (most recent call first):"
    assert dump_of(named, *LINES, "", c_stack, '  Binary file "python", at f+0x4').frames == FRAMES


def test_a_traceback_is_not_part_of_a_dump():
    traceback = ["Traceback (most recent call last):", '  File "/e/a.py", line 1, in f']
    assert dump_of(*traceback) == dump_of("") == Dump(None, ())
    assert dump_of(CURRENT, *LINES, *traceback).frames == FRAMES


def test_windows_folders_are_not_escapes():
    (frame,) = dump_of(CURRENT, r'  File "C:\Jos\xe9\x64\x86\a.py", line 1 in f').frames
    assert frame.file == r"C:\José\x64\x86\a.py"


def test_no_more_is_read_than_faulthandler_writes():
    frames = dump_of(CURRENT, *[LINES[0] + "k" * 1000] * 200).frames
    assert (len(frames), len(frames[0].function)) == (100, 503)


@pytest.mark.timeout(20)
@pytest.mark.parametrize("piece", ['File "', '", line 1', " ", "Current thread 0x"])
def test_a_long_line_of_near_misses_is_read_in_linear_time(piece):
    assert dump_of(CURRENT, 'File "' + piece * 200_000).frames == ()
