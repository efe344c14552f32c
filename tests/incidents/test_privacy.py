"""Plants secrets, and looks for them in all that is on disk and in the logs."""

import contextlib
import json
import re

import pytest

from jupyter_kerneldoctor.probe.mark import MARK
from tests.harness import OWN_FAILURE, SEGFAULT, wait_for
from tests.monitor.living_helpers import activity_with, incident_of, interrupt, kill
from tests.monitor.test_faults import sabotage
from tests.watch.test_batch import run

# No cell holds one of these as it is, so each can only have come from a value.
PLANTED = re.compile(r"planted\w+")
TOOL = """\
import os, sys, time
os.write(2, f"F0101 00:00:00.000000 1 a.cc:1] Check failed: {' '.join(sys.argv[1:])}".encode())
os.write(2, f" {os.environ['DB_PASSWORD']} db://bob:{'plan' 'tedurl'}@db visible\\n".encode())
os.abort()
"""
SET_UP = """\
import os, subprocess, sys
python, plant = sys.executable, lambda name: "plan" + "ted" + name
os.environ["SHELL"] = "bash\""""
ENV = {"DB_PASSWORD": "plantedenv"}


def on_disk(home):
    files = (home.data / "kerneldoctor").rglob("*.json")
    texts = []
    for path in files:
        with contextlib.suppress(FileNotFoundError):  # A flight record goes with its kernel.
            texts.append(path.read_text())
    return "".join(texts)


def our_lines(server):
    """Jupyter itself passes a kernel's native output on to its terminal."""
    return "\n".join(line for line in server.log().split("\n") if re.match(r"\[[DIWE] ", line))


def test_a_dead_commands_arguments_and_credentials(home, start_server):
    (home.root / "tool.py").write_text(TOOL)
    server = start_server(env=ENV)
    kernel = server.kernel()
    kernel.run(SET_UP)
    sources = [
        "subprocess.run([python, 'tool.py', plant('list')], capture_output=True)",
        "!{python} tool.py --word={plant('option')} -p{plant('glued')}",
        "!WORD={plant('assigned')} {python} tool.py {plant('notice')}; echo done",
    ]
    for source in sources:
        incident, request = incident_of(kernel, source, "worker")
        kernel.collect(request)
        assert re.fullmatch(r"python\S* tool\.py", incident["worker"]["command"])
        assert incident["cell"]["source"] == source
        assert incident["diagnosis"]["cause"] == "check-failed"
        assert "db://[redacted]@db visible" in incident["output"]["stderr"]
    wait_for(lambda: server.log().count(MARK) == len(sources))
    metrics = server.request("GET", "metrics").text
    assert PLANTED.findall(on_disk(home) + server.log() + metrics) == []
    assert "visible" not in server.log() and "tool.py" not in server.log()
    assert json.loads(home.cli("summary", "--json", server.console).stdout)["count"] == len(sources)


def test_secrets_that_a_cell_put_in_the_environment(server, kernel):
    kernel.run(SET_UP)
    command = "'echo visible $API_TOKEN >&2; kill -ABRT $$'"
    call = f"subprocess.run({command}, shell=True, capture_output=True)"
    source = f"os.environ['API_TOKEN'] = plant('late')\n{call}"
    worker, request = incident_of(kernel, source, "worker")
    kernel.collect(request)
    kernel.run("os.environ['SERVICE_SECRET'] = plant('later')")
    death = kernel.die("os.write(2, b'visible ' + os.getenvb(b'SERVICE_SECRET')); os.abort()")
    assert all("visible [redacted]" in each["output"]["stderr"] for each in (worker, death))
    assert PLANTED.findall(on_disk(server.home)) == []


def test_a_kernels_own_output(home, start_server):
    server = start_server(env=ENV)
    kernel = server.kernel(notebook="unlisted.ipynb")
    kernel.run(SET_UP)
    text = "{} db://bob:{{plant('url')}}@db {{os.environ['DB_PASSWORD']}}\\n"
    write = f'os.write(2, f"{text}".encode())'
    kernel.run(write.format("living"), until=lambda result: "living" in result.stderr)
    kernel.run("pass")
    wait_for(lambda: re.search(r"living db://(?!bob:\{)", on_disk(home)), "the flight record")
    assert PLANTED.findall(on_disk(home)) == []

    raising = "raise RuntimeError('CUDA out of memory. db://bob:' + plant('raised') + '@db')"
    error, _ = incident_of(kernel, raising, "error")
    assert "db://[redacted]@db" in str(error["diagnosis"]["evidence"])

    death = kernel.die(write.format("Check failed: visible") + "\nos.abort()")
    assert "visible db://[redacted]@db [redacted]" in str(death["diagnosis"]["evidence"])
    stderr, last = death["output"]["stderr"], death["output"]["parts"][-1]
    assert stderr[last["start"] :].startswith("Check failed")
    wait_for(lambda: server.log().count(MARK) == 2)
    assert PLANTED.findall(on_disk(home) + our_lines(server)) == []
    assert "visible" not in our_lines(server) and "unlisted.ipynb" not in our_lines(server)
    assert "A compiled library failed one of its own checks in In [5], line 2." in server.log()


def test_a_kernelspecs_secret_and_an_earlier_commands_argument(home, start_server):
    (home.root / "tool.py").write_text(TOOL)
    kernel = start_server().kernel(home.add_kernelspec("own", env=ENV))
    kernel.run(SET_UP)
    # The command shares the kernel's stderr, so its words outlive its own incident.
    incident_of(kernel, "subprocess.run([python, 'tool.py', plant('shared')])", "worker")
    death = kernel.die("os._exit(1)")
    assert "failed: [redacted] [redacted] db://" in death["output"]["stderr"]
    wait_for(lambda: not PLANTED.search(on_disk(home)), "the flight record to go")


def test_a_hang_and_a_look(home, start_server):
    server = start_server()
    kernel = server.kernel()
    kernel.run(SET_UP + "\nimport signal")
    child = "[python, '-c', 'import time; time.sleep(600)', plant('waiting')]"
    kernel.submit(f"signal.signal(signal.SIGINT, signal.SIG_IGN); subprocess.run({child})")
    look = activity_with(kernel, "which is sleeping")
    assert re.fullmatch(r"python\S*", look["workers"][0]["command"])
    interrupt(kernel)
    hang = server.wait_for_incident(kind="hang")
    assert hang["activity"]["workers"]
    wait_for(lambda: MARK in server.log())
    assert PLANTED.findall(on_disk(home) + server.log()) == []
    kill(kernel)


def test_a_batch_run(home):
    (home.root / "tool.py").write_text(TOOL)
    command = "subprocess.run([python, 'tool.py', plant('batch')], capture_output=True)"
    env = home.env(JUPYTER_DEFAULT_PROVISIONER_NAME="kerneldoctor", **ENV)
    result = run(home, "execute", SET_UP, command, f"{SEGFAULT}  # typed", env=env)
    assert result.stderr.count("Details: jupyter kerneldoctor show") == 2
    assert PLANTED.findall(on_disk(home) + result.stderr) == []
    assert "visible" not in result.stderr and "# typed" not in result.stderr


def test_a_failure_of_ours_does_not_quote_the_kernel(home, start_server):
    sabotage(
        home,
        "from jupyter_kerneldoctor.monitor.filing import flight_recorder as recorder\n"
        "recorder.flight_record = lambda snapshot, _: [int(run.source) for run in snapshot.runs]",
    )
    server = start_server()
    server.failure_expected = True
    server.kernel().run("'plantedsource'")
    wait_for(lambda: OWN_FAILURE in server.log() and "ValueError" in server.log())
    assert "recorder.py" in server.log() and "plantedsource" not in server.log()


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["a db://bob:x", "y", "z@db b", " c"], ["a db://[redacted]", "", "@db b", " c"]),
        (["db://bob:\x1b[1mxyz\x1b[0m@db"], ["db://[redacted]@db"]),
        (["\x1b[1mplain"], ["\x1b[1mplain"]),
        (["to db://bob:xy"], ["to db://bob:[redacted]"]),
        (["ob:xyz@db" + " " * 5000], ["[redacted]@db" + " " * 5000]),
        (["refused typed-one"], ["refused [redacted]"]),
        *(
            ([f"sh: line 1:  77 {ending}A=b tool c\nd"], [f"sh: line 1:  77 {ending}[redacted]\nd"])
            for ending in (
                "Killed                  ",
                "Abort trap: 6           ",
                "Segmentation fault      (core dumped) ",
                "Floating point exception(core dumped) ",
            )
        ),
    ],
)
def test_output_is_masked_however_it_was_cut(pieces, expected):
    from jupyter_kerneldoctor.incidents.output_masking import OutputMasker

    masker = OutputMasker((), ["connect(password='typed-one')"])
    assert [text for _, text in masker.pieces(list(enumerate(pieces)))] == expected
