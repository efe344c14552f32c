"""What the watch costs, against stock Jupyter and jupyter-resource-usage in the same run.

python -m benchmarks.cost [MEASURE...]
"""

import argparse
import collections
import contextlib
import json
import random
import statistics
import tempfile
import time
import uuid
from pathlib import Path

import psutil

from tests.harness import SEGFAULT, Home, Server, build_victim, loading
from tests.monitor.living_helpers import activity
from tests.standalone.launchers import Editor

EXTENSIONS = {"stock": None, "ours": "jupyter_kerneldoctor", "usage": "jupyter_resource_usage"}
MB = 1 << 20


@contextlib.contextmanager
def running(folder, names=tuple(EXTENSIONS)):
    with contextlib.ExitStack() as stack:
        servers = {}
        for name in names:
            home = Home(Path(folder) / uuid.uuid4().hex[:8])
            flags = [
                f"--ServerApp.jpserver_extensions={each}={each == EXTENSIONS[name]}"
                for each in filter(None, EXTENSIONS.values())
            ]
            servers[name] = Server(home, *flags, "--ZMQChannelsWebsocketConnection.limit_rate=0")
            stack.callback(servers[name].stop)
        yield servers


def interleaved(rounds, subjects, measure):
    """Each subject once a round, in a shuffled order. `measure` returns seconds."""
    seconds, order = collections.defaultdict(list), list(subjects.items())
    for _ in range(rounds):
        random.shuffle(order)
        for name, subject in order:
            seconds[name].append(measure(subject))
    return seconds


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def report(title, seconds):
    medians = {name: statistics.median(seconds[name]) for name in EXTENSIONS}
    figures = (
        f"{name} {1000 * each:.2f} ms ({each / medians['stock']:.3f})"
        for name, each in medians.items()
    )
    print(f"{title}: {', '.join(figures)}", flush=True)


def in_fresh_processes(folder, setup, rounds, measure, times=12):
    """Processes differ by a few percent, so no one server or kernel may decide the figure."""
    seconds = collections.defaultdict(list)
    for _ in range(times):
        with running(folder) as servers:
            kernels = {name: server.kernel() for name, server in servers.items()}
            for kernel in kernels.values():
                kernel.run(setup)
                measure(kernel)
            for name, values in interleaved(rounds, kernels, measure).items():
                seconds[name] += values
    return seconds


def round_trip(folder):
    def ten_cells(kernel):
        return timed(lambda: [kernel.run("x = 1") for _ in range(10)]) / 10

    for count in (10, 10_000):
        setup = f"globals().update((f'v{{n}}', [n]) for n in range({count}))"
        report(f"Round trip, {count} variables", in_fresh_processes(folder, setup, 25, ten_cells))


def start(folder):
    def start_one(server):
        began = time.perf_counter()
        kernel = server.kernel()
        seconds = time.perf_counter() - began
        kernel.shut_down()
        return seconds

    with running(folder) as servers:
        report("Kernel start", interleaved(30, servers, start_one))


def enabled(folder):
    """An editor's kernel, from its launch to its first answer."""
    editors = {way: Editor(Home(Path(folder) / way), way) for way in ("stock", "enable")}
    held = []

    def start_one(editor):
        editor.start()
        editor.run("import time; time.sleep(1)")  # for the watcher to settle
        ours = [each.memory_full_info() for each in editor.family if each.pid != editor.pid]
        if ours:
            held.append([*(each.rss for each in ours), sum(each.pss for each in ours)])
        editor.close()
        return editor.start_seconds

    stock, ours = map(statistics.median, map(interleaved(30, editors, start_one).get, editors))
    stand_in, watcher, witness, together = (
        statistics.median(each) / MB for each in zip(*held, strict=True)
    )
    print(
        f"Kernel start: stock {1000 * stock:.0f} ms, enabled {1000 * ours:.0f} ms "
        f"({ours / stock:.3f}). RSS: watcher {watcher:.1f} MB, stand-in {stand_in:.1f} MB, "
        f"witness {witness:.1f} MB. PSS of all three: {together:.1f} MB",
        flush=True,
    )


def flood(folder):
    def two_megabytes(kernel):
        return timed(
            lambda: kernel.run("victim.flood(20_000)", until=lambda got: len(got.stderr) >= 2e6)
        )

    setup = loading(build_victim(folder))
    report("2 MB flood", in_fresh_processes(folder, setup, 15, two_megabytes))


def writes(folder):
    def two_megabytes(kernel):
        source = "for _ in range(2000): os.write(2, b'x' * 1023 + b'\\n')"
        return timed(lambda: kernel.run(source, until=lambda got: len(got.stderr) >= 2000 << 10))

    report("2,000 calls of os.write", in_fresh_processes(folder, "import os", 15, two_megabytes))


def children(folder):
    setup = "import multiprocessing, subprocess"
    pool = "with multiprocessing.get_context({!r}).Pool(16) as pool: pool.map(abs, range(16), 1)"
    for title, source, rounds in (
        ("A pool of 16 forks", pool.format("fork"), 15),
        ("A pool of 16 spawned workers", pool.format("spawn"), 3),
        ("200 subprocesses", "for _ in range(200): subprocess.run(['true'])", 5),
    ):

        def run(kernel, source=source):
            return timed(lambda: kernel.run(source))

        report(title, in_fresh_processes(folder, setup, rounds, run, times=6))


def pause(folder):
    """The longest gap in a busy loop, which the scheduler alone makes too."""
    loop = """\
import os, time
longest, last = 0, time.perf_counter()
while not os.access("enough", os.F_OK):
    longest, last = max(longest, (now := time.perf_counter()) - last), now
os.remove("enough"); print(longest)"""
    with running(folder, ["ours"]) as servers:
        server = servers["ours"]
        kernel = server.kernel()
        request = kernel.submit(loop)
        looks = [timed(lambda: activity(kernel)) for _ in range(50)]
        (server.home.root / "enough").touch()
        longest = float(kernel.collect(request).stdout)
    print(f"50 looks: {statistics.median(looks):.2f} s each, longest pause {1000 * longest:.0f} ms")


def verdict(folder):
    def until_told(server):
        kernel, events = server.kernel(), server.websocket("api/events/subscribe")
        time.sleep(random.uniform(0, 3))  # A death falls anywhere in the restarter's cycle.
        began = time.perf_counter()
        kernel.submit(SEGFAULT)
        if server is servers["ours"]:
            while json.loads(events.recv()).get("action") != "created":
                pass
        else:
            kernel.receive(
                lambda message: message["content"].get("execution_state") == "restarting"
            )
        seconds = time.perf_counter() - began
        kernel.shut_down()
        events.shutdown()
        return seconds

    with running(folder) as servers:
        report("Death to first notice", interleaved(15, servers, until_told))


def idle_cpu(folder):
    def used(server):
        return sum(psutil.Process(server.process.pid).cpu_times()[:2])

    with running(folder) as servers:
        for server in servers.values():
            for _ in range(10):
                server.kernel().run("x = 1")
        time.sleep(10)
        before, began = {name: used(server) for name, server in servers.items()}, time.monotonic()
        for _ in range(24):
            servers["usage"].api("GET", "metrics/v1")  # Its status bar asks every 5 s; ours never.
            time.sleep(5)
        elapsed = time.monotonic() - began
        shares = (
            f"{name} {(used(servers[name]) - before[name]) / elapsed:.2%}" for name in servers
        )
        print(f"CPU with 10 idle kernels: {', '.join(shares)}", flush=True)


def memory(folder):
    levels = collections.defaultdict(dict)
    for name in ("stock", "ours"):  # In turn: 200 kernels at once would need 12 GB.
        with running(folder, [name]) as servers:
            server, count = servers[name], 0
            for level in (0, 10, 50, 100):
                for _ in range(level - count):
                    server.kernel().run("x = 1")
                count = level
                time.sleep(3)
                levels[level][name] = psutil.Process(server.process.pid).memory_info().rss / MB
    added = (
        f"{level} kernels {each['ours'] - each['stock']:+.1f} MB" for level, each in levels.items()
    )
    print(f"Added server memory: {', '.join(added)}", flush=True)


def descriptors(folder):
    for name in ("stock", "ours"):
        with running(folder, [name]) as servers:
            process, counts = psutil.Process(servers[name].process.pid), []
            for kernels in (1, 10):
                for _ in range(kernels):
                    servers[name].kernel().run("x = 1")
                time.sleep(3)
                counts.append((process.num_fds(), process.num_threads()))
        files, threads = ((after - before) / 10 for before, after in zip(*counts, strict=True))
        print(f"For each kernel, {name}: {files} descriptors, {threads} threads", flush=True)


def full_store(folder):
    with running(folder, ["ours"]) as servers:
        server = servers["ours"]
        kernel = server.kernel()
        kernel.run(f"import os\nfor n in (1, 2): os.write(n, b'x' * 65536)\n#{'x' * 40_000}")
        incident = kernel.die(f"{SEGFAULT}\n#{'x' * 30_000}")
        stored = server.home.data / "kerneldoctor" / "incidents"
        for number in range(199):
            copy = {**incident, "id": f"copy-{number}"}
            (stored / f"copy-{number}.json").write_text(json.dumps(copy))
        size = sum(file.stat().st_size for file in stored.iterdir()) / MB
        unread = timed(server.incidents)
        page = statistics.median(timed(server.incidents) for _ in range(20))
        status = statistics.median(
            timed(lambda: server.home.cli("status", check=True)) for _ in range(7)
        )
    print(
        f"With 200 incidents, {size:.0f} MB: status {status:.2f} s, "
        f"first page {1000 * page:.1f} ms ({1000 * unread:.0f} ms when all are new to the server)"
    )


MEASURES = {
    each.__name__: each
    for each in (
        round_trip,
        start,
        enabled,
        flood,
        writes,
        children,
        pause,
        verdict,
        idle_cpu,
        memory,
        descriptors,
        full_store,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    with tempfile.TemporaryDirectory() as scratch:
        for measure_name in parser.parse_args().measures or MEASURES:
            MEASURES[measure_name](scratch)
