import pytest

from jupyter_kerneldoctor.diagnosis.parsing.commands import (
    arguments_in,
    program_in,
    without_arguments,
)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("/env/bin/python3.11 -u src/train.py --out=run.py", "train.py"),
        ("cd work && OMP_NUM_THREADS=2 timeout 60 ./solver -n 3 | tee log", "solver"),
        ("python -m pytest -q", "pytest"),
        ("python -c 'import a.py'", "python"),
        ("/bin/sh -c 'ffmpeg -i in.mp4'", "ffmpeg"),
        ("mysql -pSECRET 'an open quote", "mysql"),
        ("python -c 'from multiprocessing.spawn import spawn_main' --multiprocessing-fork", None),
        ("", None),
    ],
)
def test_the_name_that_people_know(line, name):
    assert program_in(line) == name


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("/env/bin/python -X faulthandler a/train.py SECRET", "python train.py"),
        ("python -m tool SECRET.py", "python -m tool"),
        ("uv run --with x python train.py SECRET", "python train.py"),
        ("torchrun --nproc-per-node 2 train.py SECRET", "train.py"),
        ("tool -c SECRET", "tool"),
        ("tool --password SECRET.py", "tool"),
        ("tool python -m SECRET", "tool"),
        ("PW=SECRET 7z SECRET", "7z"),
        ("PW=a#SECRET tool", "tool"),
        ("PW='cut SECRET", "command"),
        ("PW=SECRET", "command"),
        ("export PW=SECRET\ntool", "tool"),
        ("echo SECRET | tool", "tool"),
        ("tool <<END\nSECRET.py\nEND", "tool"),
        ("bash -lc 'PW=SECRET tool SECRET'", "tool"),
    ],
)
def test_no_argument_is_taken_for_the_program(line, command):
    assert "SECRET" not in program_in(line)
    assert without_arguments(line) == command


def test_the_values_among_the_arguments():
    found = arguments_in("sh -c 'A=one /bin/python run.py --fast --to=two -pthree bob:four five'")
    assert found >= {"one", "two", "three", "four", "five"}
    assert not found & {"/bin/python", "run.py", "--fast"}
