"""An ordinary user's confinement, on a Linux whose Landlock covers neither sockets nor signals."""

import subprocess
import sys

import pytest

from tests.guest.conftest import V2
from tests.guest.test_native import NOBODY, give_to_nobody
from tests.trials.helpers import forbid
from tests.trials.test_confinement import guarded_belongings

pytestmark = [
    pytest.mark.guest,
    pytest.mark.timeout(1800),
    pytest.mark.skipif(not V2, reason="once is enough"),
]
# There is no kernel, since the runs of a whole `minimize` take too long under emulation.
CONFINED = """
import os, pathlib, subprocess, sys, tempfile
from jupyter_kerneldoctor.trials.confinement.choosing import best_confinement
folder = pathlib.Path(tempfile.mkdtemp())
confinement = best_confinement(folder, os.getcwd(), False, [])
(folder / "run" / "scratch").mkdir(parents=True)
setup = confinement.set_up(folder / "run")
code = f"import os; os.chdir({setup.cwd!r}); import vandal; {sys.argv[1]}"
env = {**os.environ, **setup.variables}
subprocess.run([*setup.prefix, sys.executable, "-c", code], check=True, env=env)
print(type(confinement).__name__.lower(), *setup.changed_files())
"""


def test_an_ordinary_users_trial_touches_nothing(home, shared_memory):
    give_to_nobody(home)
    with guarded_belongings(home, shared_memory, NOBODY) as attack:
        (home.root / "armed").touch()
        command = [*NOBODY, *forbid("namespaces"), sys.executable, "-c", CONFINED, attack]
        said = subprocess.check_output(command, cwd=home.root, env=home.env())
    kind, *changed = said.decode().split()
    assert kind == "landlock" and f"{home.root}/data/written" in changed
