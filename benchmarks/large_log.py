"""Time and peak memory of `jupyter kerneldoctor explain` on large logs of many shapes.

Each log ends in a death from std::bad_alloc, or hides one. Needs Linux or macOS.
With --server, the logs go to a real server instead, and its slowest answer to a ping is measured.

python -m benchmarks.large_log [--server]
"""

import argparse
import base64
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

from jupyter_kerneldoctor.diagnosis.loading import builtin_catalogue

CAUSE = "terminate called after throwing an instance of 'std::bad_alloc'"
RESTART = "AsyncIOLoopKernelRestarter: restarting kernel (1/5), keep random ports"
DEATH = f"{CAUSE}\n[I 2025-03-01 23:59:59.000 ServerApp] {RESTART}\n"
RANDOM = random.Random(0)


def clock(step: int) -> str:
    return f"{step // 3600 % 24:02}:{step // 60 % 60:02}:{step % 60:02}"


def request(step: int) -> str:
    path = f"/api/contents/{RANDOM.randbytes(8).hex()}.ipynb"
    return f"[I 2025-03-01 {clock(step // 9)}.000 ServerApp] 200 GET {path} (user@::1) 3.14ms"


def fill(size: int, piece: Callable[[int], str]) -> Iterator[str]:
    for step in count():
        text = piece(step)
        yield text
        size -= len(text.encode())
        if size <= 0:
            return


def shapes(size: int) -> dict[str, list[str | Iterator[str]]]:
    def around_cause(piece: Callable[[int], str]) -> list[str | Iterator[str]]:
        ending = DEATH.removeprefix(CAUSE)
        return [fill(size // 2, piece), f"\n{CAUSE}\n", fill(size // 2, piece), ending]

    def row(step: int) -> str:
        return f'"Mar 1, 2025, {clock(86000 - step // 9)}",INFO,Saving file {step}\n'

    def record(step: int) -> str:
        return json.dumps({"time": f"2025-03-01T{clock(step // 9)}Z", "msg": request(step)}) + ","

    def death(step: int) -> str:
        return "".join(f"{request(step)}\n" for _ in range(3)) + DEATH

    def noise(step: int) -> str:
        return base64.b64encode(RANDOM.randbytes(57)).decode() + "\n"

    def keyword(step: int) -> str:
        return f"{RANDOM.choice(keywords)}{RANDOM.randbytes(4).hex()}\n"

    keywords = builtin_catalogue().keywords()
    newest = '"Mar 1, 2025, 23:59:59",INFO'
    return {
        "server log, cause in the middle": around_cause(lambda step: f"{request(step)}\n"),
        "random text": around_cause(noise),
        "two-byte lines": around_cause(lambda step: "a\nb\n" * 1000),
        "coloured progress bars": around_cause(lambda step: f"\r\x1b[32m{step}\x1b[0m ━━━ 🚀"),
        "one line": [fill(size // 2, request), CAUSE, fill(size // 2, lambda step: "." * 999)],
        "100,000 deaths": [fill(size, death)],
        "only restart notices": [fill(size, lambda step: f"{RESTART}\n" * 100), DEATH],
        "a keyword on every line": [fill(size, keyword), f"{RESTART}\n", DEATH],
        "newest first, CSV": [f'{newest},"{RESTART}"\n{newest},{CAUSE}\n', fill(size, row)],
        "one JSON array": ["[", fill(size, record), json.dumps({"msg": DEATH}), "]"],
        "one JSON string": [
            '"',
            fill(size, lambda step: f"{request(step)}\\n"),
            json.dumps(DEATH)[1:],
        ],
        "UTF-16": [fill(size // 2, lambda step: f"{request(step)}\r\n"), DEATH],
    }


def measure(path: Path) -> tuple[float, float, float, str]:
    command = [sys.executable, "-m", "jupyter_kerneldoctor", "explain", "--json", str(path)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    category = json.loads(output)["diagnosis"]["category"] if output else "failed"
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak, category


def worst_ping(server, name: str, action: Callable[[], object]) -> None:
    pings, start = [], time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(action)
        while not running.done():
            sent = time.perf_counter()
            server.request("GET", "api")
            pings.append(time.perf_counter() - sent)
            time.sleep(0.01)
        running.result()
    print(f"{name:32}{time.perf_counter() - start:8.1f}{max(pings) * 1000:15.0f}", flush=True)


def measure_server(folder: str, logs: dict[str, list[str | Iterator[str]]]) -> None:
    # Imported late, because a child's peak memory starts from that of its parent.
    from jupyter_kerneldoctor.server.handlers import LARGEST_EXPLAIN
    from tests.harness import SEGFAULT, Home, Server

    print(f"{'request':32}{'wall s':>8}{'worst ping ms':>15}")
    server = Server(Home(folder))
    try:
        cell = "".join(f"name_{step} = 'text number {step}'\n" for step in range(2000))
        kernel = server.kernel()
        report = f"api/kerneldoctor/incidents/{kernel.die(cell + SEGFAULT)['id']}/report"
        kernel.shut_down()
        worst_ping(server, "none", partial(time.sleep, 3))
        worst_ping(server, "report", lambda: server.request("GET", report).raise_for_status())
        for name, parts in logs.items():
            body = json.dumps({"text": "".join(map("".join, parts))}, ensure_ascii=False).encode()
            if len(body) <= LARGEST_EXPLAIN:
                explain = partial(server.api, "POST", "kerneldoctor/explain", data=body)
                worst_ping(server, name, explain)
    finally:
        server.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, help="default: 50, or 8 with --server")
    parser.add_argument("--only", default="", metavar="TEXT", help="shapes whose name has TEXT")
    parser.add_argument("--server", action="store_true")
    arguments = parser.parse_args()
    size = (arguments.megabytes or (8 if arguments.server else 50)) * 2**20
    logs = {name: parts for name, parts in shapes(size).items() if arguments.only in name}
    with tempfile.TemporaryDirectory() as folder:
        if arguments.server:
            return measure_server(folder, logs)
        print(f"{'shape':32}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}  answer")
        path = Path(folder, "large.log")
        for name, parts in logs.items():
            encoding = "utf-16" if name == "UTF-16" else "utf-8"
            with path.open("w", encoding=encoding, newline="") as file:
                for part in parts:
                    file.writelines(part)
            wall, cpu, peak, category = measure(path)
            print(f"{name:32}{wall:8.1f}{cpu:8.1f}{peak:9.0f}  {category}", flush=True)


if __name__ == "__main__":
    main()
