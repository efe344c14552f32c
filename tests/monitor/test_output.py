"""Output is kept, and still goes where it went without us."""

import pytest

from jupyter_kerneldoctor.monitor.sources.pipes import Trickle
from jupyter_kerneldoctor.monitor.state.output import KEPT_BYTES, CapturedStream
from tests.harness import SEGFAULT, wait_for


def test_native_output_reaches_the_notebook_and_the_console_once(server, kernel):
    assert kernel.run("import os; print('PYTEST_CURRENT_TEST' in os.environ)").stdout == "False\n"
    result = kernel.run(
        "os.write(1, b'to-stdout\\n'); os.system('echo to-stderr > /dev/stderr')",
        until=lambda result: result.stdout and result.stderr,
    )
    assert (result.stdout, result.stderr) == ("to-stdout\n", "to-stderr\n")
    wait_for(lambda: "to-stdout" in server.log() and "to-stderr" in server.log())
    output = kernel.die(SEGFAULT)["output"]
    assert (output["stdout"], output["stderr"].count("to-stderr")) == ("to-stdout\n", 1)
    assert [server.log().count(word) for word in ("to-stdout", "to-stderr")] == [1, 1]


def test_a_flood_arrives_whole_and_its_end_is_kept(kernel, load_victim):
    expected = "".join(f"{line:099}\n" for line in range(5000))
    flood = f"{load_victim}\nvictim.flood(5000)"
    assert (
        kernel.run(flood, until=lambda result: len(result.stderr) >= len(expected)).stderr
        == expected
    )
    incident = kernel.die("victim.flood(5000); victim.say_and_abort(b'the end')")
    assert incident["output"]["stderr"] == (expected + "the end\n")[-KEPT_BYTES:]


def test_last_words_get_past_a_kernel_that_has_stopped_reading(kernel, load_victim):
    # With the GIL held, nothing reads the pipe, and all of it waits there.
    load = load_victim.replace("CDLL", "PyDLL")
    source = f"import sys; sys.setswitchinterval(100)\n{load}\n"
    incident = kernel.die(source + "victim.flood(900); victim.say_and_abort(b'the end')")
    assert incident["output"]["stderr"].endswith("899\nthe end\n")


def test_one_stalled_kernel_does_not_stall_another(server, load_victim):
    stalled, other = server.kernel(), server.kernel()
    marker = server.home.path / "flooding"
    stalled.submit(
        f"{load_victim.replace('CDLL', 'PyDLL')}\nopen('{marker}', 'w')\nvictim.flood(9999)"
    )
    wait_for(marker.exists)
    result = other.run("import os; os.write(2, b'free')", until=lambda result: result.stderr)
    assert result.stderr == "free"
    assert other.die(SEGFAULT)["cell"]["line"] == 2


def test_bytes_that_are_not_text(kernel):
    incident = kernel.die("import os; os.write(2, b'\\xff\\x00 caf\\xc3\\xa9'); os.abort()")
    assert incident["output"]["stderr"].endswith("\ufffd\x00 café")


@pytest.mark.parametrize(
    ("size", "seconds_apart", "gathered"),
    [(100, 0.0001, True), (4000, 0.0022, True), (1000, 0.00002, False), (100, 0.1, False)],
    ids=["small writes", "once gathered", "a flood", "now and then"],
)
def test_only_a_trickle_is_gathered(size, seconds_apart, gathered):
    trickle = Trickle()
    assert [trickle.goes_on(size, read * seconds_apart) for read in range(99)][-1] == gathered


def merged(launch, tap):
    return "".join(text for _, text in CapturedStream(tuple(launch), tuple(tap)).text_pieces())


def test_the_echo_is_dropped_and_the_launch_pipes_own_lines_are_kept():
    launch = [(1, b"starting\n"), (3, b"one\nlog line\ntw"), (6, b"")]
    assert merged(launch, [(2, b"one\n"), (4, b"two\n")]) == "starting\none\nlog line\ntwo\n"


def test_a_character_split_between_reads():
    assert merged([], [(1, b"caf\xc3"), (2, b"\xa9")]) == "café"


def test_many_small_writes_lose_nothing():
    assert merged([(n, b"%d\n" % n) for n in range(3000)], []).split() == [
        str(n) for n in range(3000)
    ]
