import json

import pytest

from tests.harness import Server, wait_for

from .samples import BAD_ALLOC, OPENMP, restart

LOG = "\n".join([OPENMP, restart("10:00:00"), BAD_ALLOC, restart("11:00:00")])


def category(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["diagnosis"]["category"]


def test_a_file_and_standard_input_give_the_same_answer(home):
    path = home.root / "server.log"
    path.write_text(LOG, encoding="utf-16")
    answer = json.loads(home.cli("explain", "--json", path).stdout)
    assert answer["diagnosis"]["category"] == "out-of-memory"
    assert [other["category"] for other in answer["others"]] == ["runtime-conflict"]
    assert json.loads(home.cli("explain", "--json", "-", input=LOG).stdout) == answer


def test_the_text_lists_earlier_deaths_and_cannot_drive_the_terminal(home):
    log = LOG.replace(BAD_ALLOC, f"{BAD_ALLOC} \x1b]0;title\x07\x1bc\x9b2J\u202e")
    output = home.cli("explain", input=log, encoding="utf-8").stdout
    latest, earlier = output.split("Earlier deaths")
    assert "std::bad_alloc" in latest
    assert "duplicate-openmp" in earlier
    assert not set(output) & set("\x1b\x07\x9b\u202e")


def test_a_status_alone_is_enough(home):
    result = home.cli("explain", "--json", "--exit", "-1073741819", input="")
    assert category(result) == "memory-fault"


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["missing.log"], "cannot read missing.log: No such file"),
        (["."], "cannot read ."),
        (["-"], "empty"),
        (["--exit", "boom"], "'boom' is not an exit status"),
    ],
)
def test_bad_input_gets_one_line(home, words, reason):
    result = home.cli("explain", *words, input="", cwd=home.root)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert reason in result.stderr


def test_the_console_of_a_server_without_the_watcher_is_explained(home):
    server = Server(home, "--ServerApp.jpserver_extensions=jupyter_kerneldoctor=False")
    try:
        crash = (
            f"import faulthandler, ctypes\nfaulthandler.enable(open({str(server.console)!r}, 'a'))"
        )
        kernel = server.kernel()
        kernel.submit(f"{crash}\nctypes.string_at(0)")
        wait_for(lambda: "restarting kernel" in server.log(), "the restart")
        kernel.connect()  # a server that is told to stop in mid-restart can hang
    finally:
        server.stop()
    answer = json.loads(home.cli("explain", "--json", server.console).stdout)
    assert (answer["diagnosis"]["category"], answer["others"]) == ("memory-fault", [])
