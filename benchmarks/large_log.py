"""Time and peak memory of `jupyter kerneldoctor explain` on large logs of many shapes.

Each log ends in a death from std::bad_alloc, or hides one. Needs Linux or macOS.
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=50)
    parser.add_argument("--only", default="", metavar="TEXT", help="shapes whose name has TEXT")
    arguments = parser.parse_args()
    print(f"{'shape':32}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}  answer")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.log")
        for name, parts in shapes(arguments.megabytes * 2**20).items():
            if arguments.only not in name:
                continue
            encoding = "utf-16" if name == "UTF-16" else "utf-8"
            with path.open("w", encoding=encoding, newline="") as file:
                for part in parts:
                    file.writelines(part)
            wall, cpu, peak, category = measure(path)
            print(f"{name:32}{wall:8.1f}{cpu:8.1f}{peak:9.0f}  {category}", flush=True)


if __name__ == "__main__":
    main()
