"""A save leaves half of the free space, and restores what fitted."""

import shutil
import subprocess

import pytest

from tests.monitor.rescue.helpers import crash, reasons, rescue_of, restore, saved

MB = 1 << 20
OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]
pytestmark = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, "true"]).returncode,
    reason="needs user namespaces, to make a small disk",
)


@pytest.fixture
def start_with_small_disk(start_server):
    """Returns the server, and the disk as this process can reach it."""

    def start(folder, megabytes, *flags, **options):
        folder.mkdir(parents=True)
        mount = f'mount -t tmpfs -o size={megabytes}m none "{folder}" && exec "$@"'
        server = start_server(*flags, prefix=[*OWN_MOUNTS, "sh", "-c", mount, "sh"], **options)
        return server, f"/proc/{server.process.pid}/root{folder}"

    return start


def test_what_fits_comes_back_and_an_older_save_goes_only_if_it_must(start_with_small_disk, home):
    folder = home.path / "small"
    server, disk = start_with_small_disk(folder, 40, f"--KernelDoctor.rescue_dir={folder}")
    kernel = server.kernel()
    setup = f"answer, table, huge = 42, b't' * {12 * MB}, [b'h' * {15 * MB}]"
    first = crash(kernel, setup)
    rescue = saved(server, first)
    assert (rescue["saved_count"], rescue["count"]) == (3, 4) and "no room" in rescue["reason"]
    assert reasons(restore(kernel, first)) == {"huge": "There was no room for it on the disk."}
    kernel.run(f"assert answer == 42 and table == b't' * {12 * MB}; del table")

    second = crash(kernel, f"little = b'l' * {MB}")
    kernel.await_next_life(second)
    assert rescue_of(server, first)["save"] and saved(server, second)["reason"] is None

    third = crash(kernel, f"newest = b'n' * {18 * MB}")
    assert "1 older save" in saved(server, third)["reason"]
    assert not rescue_of(server, first)["save"] and rescue_of(server, second)["save"]
    kernel.await_next_life(third)
    assert shutil.disk_usage(disk).free >= 20 * MB

    restore(kernel, crash(kernel, f"last = b'l' * {10 * MB}"))
    assert "make room for a newer" in rescue_of(server, third)["reason"]


def test_with_no_room_in_the_data_folder_it_goes_to_the_temporary_one(start_with_small_disk, home):
    (temporary := home.path / "t").mkdir()
    saves = home.data / "kerneldoctor" / "saves"
    server, _ = start_with_small_disk(saves, 4, env={"TMPDIR": str(temporary)})
    kernel = server.kernel()
    incident = crash(kernel, f"table = b't' * {12 * MB}")
    assert incident["rescue"]["save"].startswith(str(temporary))
    kernel.await_next_life(incident)
    kernel.run(f"%restore\nassert table == b't' * {12 * MB}")


def test_a_quota_that_shows_only_when_it_is_reached(kernel):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({8 * MB},) * 2)"
    answer = restore(kernel, crash(kernel, f"{limit}\nanswer, table = 42, b't' * {12 * MB}"))
    assert list(reasons(answer)) == ["table"]
    kernel.run("assert answer == 42")
