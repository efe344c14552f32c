import csv
import io
import json
import os
import signal
import tracemalloc
from dataclasses import replace

import pytest

from jupyter_kerneldoctor.incidents.fleet.reading import records_in
from jupyter_kerneldoctor.incidents.fleet.record import Record, line_of
from jupyter_kerneldoctor.incidents.fleet.summary import summarise
from jupyter_kerneldoctor.incidents.store.incidents import parse_time
from jupyter_kerneldoctor.probe.mark import MARK, MARK_AS_NUMBERS, Unmarker
from tests.harness import SEGFAULT, wait_for

RECORD = Record("a", "2026-01-05T09:00:00Z", "death", "segfault", "zoë@x.org", "hub/lab:1")
LINE = f"[W 2026-01-05 09:00:00.000 KernelDoctorExtension] {line_of(RECORD)}"
DOCKER = json.dumps({"log": f"{LINE}\n", "stream": "stderr"})


def as_csv(line):
    csv.writer(file := io.StringIO()).writerows([["Time", "Line"], ["1", line]])
    return file.getvalue()


FORMS = {
    "kubectl": f"[pod/jupyter-a/notebook] 2026-01-05T09:00:00.1Z {LINE}\n",
    "CRI": f"2026-01-05T09:00:00.1Z stderr F {LINE}\n",
    "after a progress bar": f" 40%|████    | {LINE}\r\n",
    "Docker": DOCKER,
    "journald": f"Jan 05 09:00:00 node jupyterhub-singleuser[7]: {LINE}\n",
    "journald as JSON": json.dumps({"MESSAGE": LINE}),
    "journald with colour": json.dumps({"MESSAGE": [27, *LINE.encode()]}, separators=(",", ":")),
    "Loki's answer": json.dumps({"result": [{"values": [["1", "x" * 200_000], ["2", DOCKER]]}]}),
    "Grafana's CSV": as_csv(LINE),
    "Docker in a CSV": as_csv(DOCKER),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_logs_as_they_are_handed_over(form, encoding):
    assert list(records_in(io.BytesIO(f"first\n{FORMS[form]}".encode(encoding)))) == [RECORD]


def test_a_record_is_found_once_wherever_a_block_ends():
    for padding in [*range(32_600, 32_800, 7), *range(65_200, 65_600, 7)]:
        assert list(
            records_in(io.BytesIO(f"{'x' * padding}\n{LINE}\n{' ' * 99_999}".encode()))
        ) == [RECORD]


@pytest.mark.parametrize(
    "line",
    [
        LINE[:-30],
        LINE.replace('":1,', '":2,'),
        LINE.replace("2026-01-05T", ""),
        LINE.replace('"death"', "7"),
    ],
)
def test_a_damaged_line_is_counted_and_the_next_is_read(line):
    assert list(records_in(io.BytesIO(f"{line}\n{LINE}".encode()))) == [None, RECORD]


def test_memory_does_not_grow_with_the_log():
    def peak(lines):
        log = io.BytesIO(
            ("[I 09:00 ServerApp] 200 GET\n" * 99 + f"{LINE}\n").encode() * (lines // 100)
        )
        tracemalloc.start()
        try:
            assert summarise(records_in(log), ["death"], None)["repeated"] == lines // 100 - 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200_000) < 1.5 * peak(20_000)


@pytest.mark.parametrize("mark", [MARK, MARK_AS_NUMBERS])
def test_a_mark_that_is_split_between_two_writes(mark):
    data = f"a{mark}b".encode()
    for cut in range(1, len(data)):
        unmark = Unmarker()
        assert unmark(data[:cut]) + unmark(data[cut:]) == data[:-2] + b"Tb"


def test_what_is_new_and_how_far_memory_fell_short():
    later = replace(RECORD, time="2026-01-12T09:00:00Z", image="hub/lab:2")
    short = replace(later, cause="oom-killed", category="out-of-memory", limit=100, peak=99)
    records = [
        RECORD,
        replace(later, id="b"),
        *(replace(later, id="c", user=user, package="torch", version="2") for user in "xyy"),
        *(replace(short, id=f"m{asked}", asked=asked) for asked in (None, 110, 120, 400)),
        replace(short, id="w", kind="warning"),
        None,
    ]
    summary = summarise(records, ["death"], parse_time("2026-01-10"))
    causes = [(each["cause"], each["count"], each["users"]) for each in summary["causes"]]
    assert causes == [("oom-killed", 4, 1), ("segfault", 3, 3)]
    assert summary["packages"] == [{"package": "torch", "version": "2", "count": 2, "users": 2}]
    (image,) = summary["images"]
    new = [(each["cause"], each["package"]) for each in image["new"]]
    assert (image["follows"], new) == ("hub/lab:1", [("oom-killed", None), ("segfault", "torch")])
    assert summary["memory"][0]["short_by"] == {"median": 20, "most": 300}
    assert [summary[name] for name in ("left_out", "repeated", "unreadable")] == [2, 1, 1]


def test_a_real_log_and_a_kernel_that_imitates_it(home, start_server):
    server = start_server(env={"JUPYTERHUB_USER": "first", "JUPYTER_IMAGE_SPEC": "lab:1"})
    for _ in range(2):
        server.kernel().die(f"secret = 'private words'\n{SEGFAULT}")
    forged = f"{LINE}\n".encode()
    kernel = server.kernel()
    kernel.run(f"import os, sys\nos.write(1, {forged})\nos.write(2, {forged})")
    kernel.run(f"print({LINE!r}, file=sys.__stdout__, flush=True)")
    kernel.run(f"os.write(sys.stderr.fileno(), {forged})")
    wait_for(lambda: server.log().count("zo\\u00eb") >= 4)
    kernel.die(f"os.write(2, {forged})\nos.abort()")
    wait_for(lambda: server.log().count('"cause":"abort"') == 1)
    assert "private" not in "".join(line for line in server.log().split("\n") if MARK in line)

    for words in ([server.console, "-"], []):
        summary = json.loads(home.cli("summary", "--json", *words, input=server.log()).stdout)
        assert [(each["cause"], each["count"]) for each in summary["causes"]] == [
            ("segfault", 2),
            ("abort", 1),
        ]
        assert (summary["images"][0]["image"], summary["unreadable"]) == ("lab:1", 0)
    assert (
        "2      1  segfault (lab:1: 2)"
        in home.cli("summary", "--since", "1h", server.console).stdout
    )
    assert home.cli("summary", home.root / "absent").stderr.endswith("No such file or directory\n")
    assert home.cli("list", "--group", "--since", "1h").stdout.count("(and 1 earlier)") == 1
    assert home.cli("list", "--since", "2999-01-01").stdout == "No incidents.\n"
    assert "must be like" in home.cli("list", "--since", "lately").stderr


def test_lean_metrics_and_their_token(start_server):
    server = start_server("--KernelDoctor.lean_metrics=True", "--KernelDoctor.metrics_token=scrape")
    server.kernel().die(SEGFAULT)
    wait_for(lambda: MARK in server.log())

    def get(route, token="scrape"):
        headers = {"Authorization": f"Bearer {token}"}
        return server.request("GET", f"api/kerneldoctor/{route}", headers=headers)

    for count in (0, 1):
        series = [line for line in get("metrics").text.splitlines() if not line.startswith("#")]
        assert f'kerneldoctor_deaths_total{{category="memory-fault"}} {count}.0' in series
    assert server.request("GET", "metrics").text.count("\nkerneldoctor_") == len(series) == 23
    assert (get("metrics", "other").status_code, get("incidents").status_code) == (403, 403)


def test_a_large_request_shows_how_far_the_limit_fell_short(start_server):
    kernel = start_server(env={"MEM_LIMIT": "600M"}).kernel()
    wait_for(lambda: kernel.status()["memory"]["used"])
    kernel.submit("import numpy\na = numpy.empty(2**31, 'u1')\na[: 2**28] = 1\ninput()")
    wait_for(lambda: kernel.status()["memory"]["used"] > 2**28)
    os.kill(kernel.status()["pid"], signal.SIGKILL)
    asked = kernel.server.wait_for_incident(kind="death")["memory"]["asked"]
    assert 2**31 < asked < 2**31 + (600 << 20)
    wait_for(lambda: f'"asked":{asked}' in kernel.server.log())
