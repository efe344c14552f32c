import os
import py_compile
import subprocess
import sys

import pytest

from jupyter_kerneldoctor.system.installs.runtime import describe_launch
from jupyter_kerneldoctor.system.installs.shadowing import find_shadowing
from tests.harness import PATIENCE
from tests.system.installs.layouts import write


@pytest.fixture
def blamed(tmp_path):
    def blamed(output, language="python"):
        runtime = describe_launch([sys.executable], {}, str(tmp_path), language)
        findings = find_shadowing(runtime, output)
        return [os.path.relpath(finding.details["file"], tmp_path) for finding in findings]

    for bystander in ("test.py", "analysis.py", "fractions.py", "html/index.html"):
        write(tmp_path / bystander)
    return blamed


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("random.py", ""),
        ("random.py", "import random\nrandom.seed(1)"),
        ("socket.py", ""),
        ("email.py", ""),
        ("string.py", "1 / 0"),
        ("string.py", "def broken(:"),
        ("logging/__init__.py", ""),
        ("zmq.py", ""),
        ("queue.py", "import not_installed"),
        ("tempfile.py", "import sys\nsys.exit('usage: tempfile FILE')"),
        ("argparse.py", "ArgumentParser = Action = 3"),
    ],
)
def test_names_the_culprit_of_a_real_failure(tmp_path, blamed, file, source):
    write(tmp_path / file, source)
    command = [sys.executable, "-c", "import ipykernel.kernelapp"]
    failure = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE
    )
    assert failure.returncode
    assert blamed(failure.stderr) == [file.removesuffix("/__init__.py")], failure.stderr


@pytest.mark.parametrize(
    "output",
    [
        "/env/bin/python: No module named ipykernel_launcher",
        "python: error while loading shared libraries: libpython3.so",
        'Traceback:\n  File "/lib/zmq/a.py", line 1, in f\n    import random, b\n'
        "ModuleNotFoundError: No module named 'b'",
        'Traceback:\n  File "/lib/random.py", line 1, in f\n    random.x()\nOSError: disk full',
        "ImportError: cannot import name 'x' from 'random' (/usr/lib/python3/random.py)",
    ],
)
def test_blames_no_file_for_another_failure(tmp_path, blamed, output):
    write(tmp_path / "random.py")
    assert blamed(output) == []


def test_with_no_output_only_modules_that_a_kernel_needs_count(blamed):
    assert blamed("") == ["fractions.py"]
    assert blamed("", language="R") == []


def test_an_error_that_a_package_swallowed_is_traced_by_the_bytecode_left(tmp_path, blamed):
    write(tmp_path / "urllib.py")
    output = "ImportError: cannot import name 'a' from 'jupyter_client' (/lib/__init__.py)"
    assert blamed(output) == []
    py_compile.compile(tmp_path / "urllib.py")
    assert blamed(output) == ["urllib.py"]
