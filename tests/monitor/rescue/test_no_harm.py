"""What a save may hold, who may read it, and what the fork that writes it may do."""

import fcntl
import json
import os
import socket
import stat

import pytest

from tests.harness import SEGFAULT, wait_for
from tests.monitor.rescue.helpers import (
    ask_to_restore,
    crash,
    folder_of,
    has_ended,
    reasons,
    rescue_of,
    restore,
    saved,
    waiting_for,
    writers_of,
)
from tests.trials.helpers import Listener, forbid, listing


@pytest.mark.parametrize("forbidden", [(), ("landlock",)], ids=["landlock", "seccomp-alone"])
def test_pickling_can_change_nothing_but_the_save(start_server, home, forbidden):
    for name in ("data", "mapped"):
        (home.root / name).write_text("as it was")
    kernel = start_server(prefix=forbid(*forbidden)).kernel()
    with Listener(socket.AF_INET, ("127.0.0.1", 0)) as listener:
        setup = f"""\
import mmap, os, socket, subprocess
log = open("data", "a"); mapping = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
class Meddler:
    def __reduce__(self):
        for act in (
            lambda: open("new", "w"), lambda: open("data", "w"), lambda: os.remove("data"),
            lambda: os.rename("data", "moved"), lambda: os.mkdir("folder"),
            lambda: os.chmod("data", 0), lambda: os.truncate("data", 0), lambda: os.utime("data"),
            lambda: os.write(log.fileno(), b"!"), lambda: os.system("touch new"),
            lambda: socket.create_connection({listener.address!r}),
        ):
            try: act()
            except OSError: pass
        return list, ()
class Scribbler:
    def __reduce__(self): mapping[0] = 33
meddler, scribbler = Meddler(), Scribbler()
os.register_at_fork(after_in_child=lambda: open("hook", "w"))"""
        kernel.run(setup)
        before = listing(home.root), os.stat(home.root / "data").st_mode
        assert "meddler" in restore(kernel, kernel.die(SEGFAULT))["restored"]
    assert (listing(home.root), os.stat(home.root / "data").st_mode) == before
    assert {each.read_text() for each in home.root.iterdir()} == {"as it was"}
    assert listener.connections == 0


def test_an_object_may_pickle_through_a_temporary_file(kernel):
    setup = """\
import tempfile
class Model:
    def __reduce__(self):
        with tempfile.NamedTemporaryFile("w+") as file:
            file.write("weights"); file.seek(0)
            return str, (file.read(),)
model = Model()"""
    restore(kernel, crash(kernel, setup))
    kernel.run("import os; assert model == 'weights' and 'scratch' not in tempfile.gettempdir()")


def test_the_restart_does_not_wait_and_the_fork_keeps_no_port_or_lock(server, kernel, tmp_path):
    setup = f"""\
import fcntl, mmap, socket
listener = socket.socket(); listener.bind(("127.0.0.1", 0)); listener.listen()
plain, backing = (open({str(tmp_path)!r} + name, "w+b") for name in ("/plain", "/backing"))
backing.truncate(4096); mapping = mmap.mmap(backing.fileno(), 0)
fcntl.flock(plain, fcntl.LOCK_EX); fcntl.flock(backing, fcntl.LOCK_EX)
print(listener.getsockname()[1])"""
    port = int(kernel.run(setup).stdout)
    incident = crash(kernel, waiting_for(tmp_path / "gate"))
    kernel.await_next_life(incident)
    socket.create_server(("127.0.0.1", port)).close()
    for name in ("plain", "backing"):
        with open(tmp_path / name) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    writers = writers_of(folder_of(incident))
    assert kernel.status()["copy"]["pid"] in [each.pid for each in writers]
    for writer in writers:
        with open(f"/proc/{writer.pid}/oom_score_adj") as score:
            assert (score.read(), writer.net_connections()) == ("1000\n", [])

    request = kernel.submit("%restore")
    kernel.receive(lambda message: "Saving the variables" in message["content"].get("text", ""))
    assert kernel.status()["copy"]["restoring"]["written"] > 0
    (tmp_path / "gate").touch()
    assert "slow" in kernel.collect(request).stdout
    wait_for(lambda: all(map(has_ended, writers)), "the fork to end")


def test_a_save_is_private_and_one_that_others_could_have_written_is_refused(server, kernel):
    incident = crash(kernel)
    saved(server, incident)
    folder = folder_of(incident)
    assert {stat.S_IMODE(each.stat().st_mode) for each in (folder, folder.parent)} == {0o700}
    assert {stat.S_IMODE(each.stat().st_mode) for each in folder.glob("[!s]*")} == {0o600}
    assert (folder.parent / "CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d1727")
    for path in (folder, folder / "index", folder / "values"):
        mode = path.stat().st_mode
        path.chmod(mode | 0o020)
        assert "Someone else" in ask_to_restore(kernel, incident).json()["message"]
        path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(folder / "values", 65534, -1)
        assert "Someone else" in ask_to_restore(kernel, incident).json()["message"]
        os.chown(folder / "values", 0, -1)
    assert "answer" in restore(kernel, incident)["restored"]


@pytest.mark.parametrize(
    ("change", "words"), [({"python": "3.2"}, "saved by Python 3.2"), ({"format": 2}, "newer")]
)
def test_a_save_that_this_kernel_cannot_read_is_refused_and_kept(server, kernel, change, words):
    incident = crash(kernel)
    saved(server, incident)
    about = folder_of(incident) / "about.json"
    original = json.loads(about.read_text())
    about.write_text(json.dumps(original | change))
    assert words in ask_to_restore(kernel, incident).json()["message"]
    about.write_text(json.dumps(original))
    assert "answer" in restore(kernel, incident)["restored"]


def test_what_was_typed_at_getpass_never_reaches_the_disk(server, kernel):
    request = kernel.submit("from getpass import getpass\nword = getpass()")
    kernel.receive(lambda message: message["header"]["msg_type"] == "input_request")
    kernel.send("input_reply", {"value": "open sesame"}, channel="stdin")
    kernel.collect(request)
    setup = """\
import numpy, os, urllib.parse
os.environ["SESAME"] = word
url = "db://me:" + urllib.parse.quote(word) + "@host"
settings, raw = {"deep": [f"Bearer {word}"]}, word.encode() * 9000
texts, answer = numpy.array([word] * 9000), 42"""
    incident = crash(kernel, setup)
    answer = restore(kernel, incident)
    assert sorted(reasons(answer)) == ["raw", "settings", "texts", "url", "word"]
    assert "getpass" in reasons(answer)["url"] and "SESAME" in answer["reset"][0]
    stored = b"".join(each.read_bytes() for each in server.home.data.rglob("*") if each.is_file())
    assert b"sesame" not in stored.replace(b"\0", b"")
    kernel.run("assert answer == 42 and 'SESAME' not in os.environ and getpass")


def test_an_operator_can_turn_it_off(start_server, home):
    server = start_server("--KernelDoctor.rescue=False")
    incident = crash(server.kernel())
    assert rescue_of(server, incident)["state"] == "none"
    assert "turned off" in incident["rescue"]["reason"] and not list(home.data.rglob("saves"))


def test_the_memory_guard_is_turned_on_for_good(start_server, home):
    file = home.config / "jupyter_kerneldoctor_config.json"
    file.write_text('{"KernelDoctor": {"max_incidents": 7}}')
    server = start_server()
    assert server.api("GET", "kerneldoctor/status")["memory_guard"] is False
    route = "api/kerneldoctor/settings"
    assert server.request("PATCH", route, json={"memory_guard": 1}).status_code == 400
    assert server.request("PATCH", route, json={"memory_guard": True}).ok
    for each in (server, start_server()):
        assert each.api("GET", "kerneldoctor/status")["memory_guard"] is True
    assert json.loads(file.read_text())["KernelDoctor"]["max_incidents"] == 7
