"""Trials of an ordinary user, on a Linux whose Landlock covers neither sockets nor signals."""

import subprocess

import pytest

from tests.guest.conftest import V2
from tests.guest.test_native import NOBODY, start_as_nobody
from tests.trials.test_confinement import check_nothing_is_touched, ways

pytestmark = [
    pytest.mark.guest,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(not V2, reason="once is enough"),
]


@ways
def test_an_ordinary_users_trial_touches_nothing(
    home, start_server, victim_library, shared_memory, way
):
    subprocess.run(["chmod", "1777", "/disk"], check=True)  # An overlay needs a real disk.
    server = start_as_nobody(home, start_server, victim_library)
    env = home.env(TMPDIR="/disk", HOME=str(home.path))
    check_nothing_is_touched(home, server, shared_memory, way, user=NOBODY, env=env)
