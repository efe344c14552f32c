import shlex

import pytest

from jupyter_kerneldoctor.diagnosis.engine import diagnose, diagnose_error
from jupyter_kerneldoctor.diagnosis.facts import place
from jupyter_kerneldoctor.diagnosis.shell import quote
from jupyter_kerneldoctor.diagnosis.wording import summary
from jupyter_kerneldoctor.model import Cell, Culprit, Evidence, Library, PythonFrame, Runtime

from .examples import CATALOGUE, verdict

OMP = "OMP: Error #15: Initializing libomp.so, but found libiomp5.so already initialized."
CUDNN = "Loaded runtime CuDNN library: 8.0.5 but source was compiled with: 8.1.0."
CELL = Cell("c", 3, "x", 4)


def commands(diagnosis):
    return [fix.command for fix in diagnosis.fixes if fix.command]


def test_the_root_cause_outranks_the_fatal_line_and_both_are_shown():
    found = verdict(f"{CUDNN}\nF conv.cc:1] Check failed: ok\nexit: SIGABRT")
    assert (found.cause, found.confidence) == ("cudnn-version-mismatch", "confirmed")
    assert "(8.0.5)" in found.summary and "(8.1.0)" in found.summary
    assert [clue.source for clue in found.evidence] == ["log", "log", "exit"]


def test_a_failed_status_check_is_summed_up_by_its_message_not_its_expression():
    found = verdict("F a.cc:1] Check failed: Read(n, &k) is OK (INVALID_ARGUMENT: k is too large")
    assert found.summary.endswith("own checks: k is too large.")


def test_a_rival_of_another_category_lowers_the_confidence():
    assert verdict(OMP).confidence == "confirmed"
    found = verdict(f"{OMP}\nlibgomp: Thread creation failed")
    assert (found.cause, found.confidence) == ("duplicate-openmp", "likely")
    assert "also fits" in found.explanation
    assert any("libgomp" in clue.text for clue in found.evidence)


def test_a_message_that_could_be_survived_is_only_likely():
    assert verdict("OSError: Too many open files\nphase: executing\nexit: 1").confidence == "likely"
    assert verdict("Too many open files\nexit: SIGSEGV").confidence == "likely"
    assert verdict("Too many open files\nexit: SIGABRT").confidence == "confirmed"


def test_no_printed_text_overrules_a_watched_sigkill():
    for cause in CATALOGUE.causes:
        for example in cause.examples:
            if cause.category != "killed" and "finding: " not in example:
                assert verdict(f"{example}\nphase: executing\nexit: SIGKILL").category == "killed"


def test_a_signal_read_from_a_shell_code_is_only_likely():
    assert verdict("exit: SIGSEGV").confidence == "confirmed"
    assert verdict("exit: 139").confidence == "likely"
    assert verdict("exit: 138", runtime=Runtime(os="macos")).cause == "bus-error"
    assert verdict("exit: 139\nphase: idle", runtime=Runtime(os="windows")).cause == "exit-call"


def test_fatal_text_counts_when_glued_to_noise_or_a_long_progress_bar():
    assert verdict(f"a.py:1: FutureWarning: old  warn( x\n{OMP}").cause == "duplicate-openmp"
    assert verdict(f"a.py:1: FutureWarning: old  warn( {OMP}").cause == "duplicate-openmp"
    found = verdict("10%|██| " * 5000 + f"\x1b[31m{OMP}\x1b[0m" + "." * 5000)
    assert OMP in found.evidence[0].text and len(found.evidence[0].text) < 410


def test_the_summary_names_the_culprit_and_the_place():
    culprit = Culprit("scipy", "1.17.1", "/x/_sparsetools.so", "void csr_matvec<int>(int, int*)")
    found = verdict("exit: SIGSEGV\nphase: executing", cell=CELL, culprit=culprit)
    assert found.summary == "scipy 1.17.1 crashed in csr_matvec, called from In [3], line 4."
    assert place(Evidence(phase="idle", cell=CELL)) == " while no cell was running"
    assert place(Evidence()) == ""


def test_the_librarys_own_message_is_quoted_whole_after_the_place():
    message = "x == y && " * 30 + "z"
    found = verdict(f"Check failed: {message}\nphase: executing", cell=CELL)
    assert found.summary.endswith(f"in In [3], line 4: {message}.")


def test_recursion_is_an_overflow_but_nested_imports_are_not():
    recursive = (PythonFrame("<cell 1>", 2, "fib"),) * 100
    imports = (PythonFrame("<frozen importlib._bootstrap>", 2, "_find_and_load"),) * 100
    found = verdict("exit: SIGSEGV", python_stack=recursive)
    assert found.cause == "stack-overflow" and "fib" in found.summary
    assert verdict("exit: SIGSEGV", python_stack=imports).cause == "segfault"
    assert verdict("exit: SIGABRT", python_stack=recursive).cause == "abort"
    dump = "Current thread 0x1 (most recent call first):\n" + '  File "a.py", line 2 in f\n' * 90
    assert verdict(f"Fatal Python error: Segmentation fault\n{dump}").cause == "stack-overflow"


def test_a_traceback_through_a_cell_is_no_start_up_failure():
    launcher = '  File "/e/ipykernel_launcher.py", line 17, in <module>\n'
    cell = '  File "/e/interactiveshell.py", line 9, in run_cell\n'
    assert verdict(f"{launcher}KeyError: 'a'").cause == "exception-at-start"
    assert verdict(f"{launcher}{cell}KeyError: 'a'").cause == "unknown"


def test_openmp_names_each_copy_and_fits_the_fix_to_the_installer():
    copies = (Library("/e/torch/libomp.so", "torch", "2.5"), Library("/e/lib/libiomp5.so"))
    conda = Runtime(os="linux", installer="conda", prefix="/my env")
    found = verdict(OMP, runtime_copies=copies, runtime=conda)
    assert "/e/torch/libomp.so (from torch 2.5) and /e/lib/libiomp5.so" in found.explanation
    assert [clue.source for clue in found.evidence].count("libraries") == 2
    assert commands(found) == ["conda install --prefix '/my env' nomkl"]
    assert "KMP_DUPLICATE_LIB_OK" in found.fixes[-1].text and found.fixes[-1].risk
    assert commands(verdict(OMP, runtime=Runtime(installer="pip"))) == []


def test_commands_name_the_kernels_interpreter_and_only_known_packages():
    runtime = Runtime(os="linux", interpreter="/a b/$(x)/python")
    start = "phase: startup\nexit: 1\nModuleNotFoundError: No module named "
    known = commands(verdict(start + "'zmq'", runtime=runtime))[0]
    assert shlex.split(known) == [runtime.interpreter, "-m", "pip", "install", "pyzmq"]
    assert "reqeusts" not in " ".join(commands(verdict(start + "'reqeusts'", runtime=runtime)))
    assert commands(verdict("/e/bin/python3: No module named ipykernel"))[0].startswith("/e/bin/py")
    assert commands(verdict("/bin/rm: No module named ipykernel"))[0].startswith("python ")


@pytest.mark.parametrize("language", ["python", "Python", "python3", "Python 3.12", "ipython", ""])
def test_any_spelling_of_python_gets_pip_and_uv_commands(language):
    runtime = Runtime(language=language, interpreter="/e/bin/python", installer="pip")
    found = verdict("No module named ipykernel_launcher", runtime=runtime)
    assert commands(found)[:2] == [
        "/e/bin/python -m pip install ipykernel",
        "uv pip install --python /e/bin/python ipykernel",
    ]


def test_another_language_gets_no_python_advice():
    found = verdict("exit: SIGSEGV", runtime=Runtime(language="R", interpreter="/usr/bin/R"))
    assert found.fixes and not commands(found)


def test_an_unexplained_abort_shows_its_last_words():
    found = verdict("grid too coarse\na.py:1: UserWarning: slow\nphase: executing\nexit: SIGABRT")
    assert found.confidence == "likely" and found.evidence[-1].text == "grid too coarse"


@pytest.mark.parametrize(
    "exception",
    [
        "ModuleNotFoundError: No module named 'traitlets'",
        "ImportError: cannot import name 'x' from 'y'",
        "AssertionError: Check failed: x",
        "MemoryError: Unable to allocate 8.00 GiB for an array",
        "OSError: [Errno 28] No space left on device",
        "",
    ],
)
def test_an_ordinary_exception_is_no_incident(exception):
    assert diagnose_error(Evidence(exception=exception, phase="executing"), CATALOGUE) is None


def test_stderr_explains_a_survived_fault_but_does_not_make_one():
    vague = "UnknownError: Failed to get convolution algorithm."
    found = diagnose_error(Evidence(exception=vague, stderr=CUDNN), CATALOGUE)
    assert found.cause == "cudnn-version-mismatch"
    assert diagnose_error(Evidence(exception="KeyError: 'a'", stderr=CUDNN), CATALOGUE) is None


def test_only_the_end_of_a_huge_stream_is_read():
    filler = "step done\n" * 60_000
    assert diagnose(Evidence(stderr=filler + OMP), CATALOGUE).cause == "duplicate-openmp"
    assert diagnose(Evidence(stderr=OMP + filler), CATALOGUE).cause == "unknown"


@pytest.mark.parametrize(
    ("word", "os", "quoted"),
    [
        ("/a b/python", "linux", "'/a b/python'"),
        (r"C:\env\python.exe", None, r"C:\env\python.exe"),
        (r"C:\Program Files\python.exe", None, r'"C:\Program Files\python.exe"'),
        ("C:\\a b\\", "windows", '"C:\\a b\\\\"'),
        ('a" & %X% $(y)', "windows", '"a? & ?X? ?(y)"'),
    ],
)
def test_quoting(word, os, quoted):
    assert quote(word, os) == quoted


@pytest.mark.parametrize(
    ("program", "shown"),
    [
        ("waiting on a lock, while the thread other is waiting for the GIL", "waiting on a lock…"),
        ("/opt/a very long folder/of several parts/bin/python", "…al parts/bin/python"),
    ],
)
def test_a_phrase_keeps_its_first_words_and_a_path_its_end(program, shown):
    assert summary(["x" * 120 + "{program}"], {"program": program})[120:] == shown
