import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import psutil

from jupyter_kerneldoctor.trials.leftovers import MARK_VARIABLE
from tests.harness import COMMAND

APPENDS = 'with open("audit.log", "a") as log:\n    log.write(f"{len(table)} rows\\n")'


def analysis():
    """Forty cells. The crash needs four statements, of which one only changes an object."""
    cells = ["import ctypes\nimport json, statistics\nfrom collections import Counter"]
    cells += ["table = {'age': list(range(50))}", "cursor = ctypes.c_size_t(id(None))"]
    for at in range(12):
        cells.append(f"table['c{at}'] = [x * {at} for x in table['age']]")
        cells.append(f"mean{at} = statistics.mean(table['c{at}'])\nprint(mean{at}, cursor)")
        cells.append(f"Counter(table['c{at}']).most_common(1), json.dumps(mean{at})")
    cells[10], cells[20], cells[30] = APPENDS, "cursor.value = 8", "%time sum(table['age'])"
    return [*cells, "print(len(table))\nctypes.string_at(cursor.value, 4)\nprint('done')"]


def die_after(server, cells, name="python3"):
    kernel = server.kernel(name)
    for cell in cells[:-1]:
        kernel.run(cell, may_fail=True)
    death = kernel.die(cells[-1])
    kernel.shut_down()
    return death


def find_fix(home, *words, **env):
    result = home.cli("find-fix", "--yes", "--json", *words, env=home.env(**env))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout) | {"said": result.stderr}


def start(home, *words, forbidding=(), **options):
    """With its temporary files in a folder that it returns too."""
    scratch = home.path / "t"
    scratch.mkdir(exist_ok=True)
    env = home.env(TMPDIR=str(scratch))
    return subprocess.Popen(
        [*forbid(*forbidding), *COMMAND, *words], env=env, text=True, **options
    ), scratch


def forbid(*what):
    """Goes before a command, which then finds a system with no `namespaces` or no `landlock`."""
    return [sys.executable, str(Path(__file__).with_name("forbid.py")), ",".join(what)][
        : 3 * bool(what)
    ]


class Listener:
    """A server that answers each connection with the number of those before it."""

    def __init__(self, family, address):
        self._socket, self.connections = socket.create_server(address, family=family), 0
        self.address = self._socket.getsockname()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while connection := self._socket.accept()[0]:
                self.connections += 1
                with connection, contextlib.suppress(OSError):
                    connection.send(bytes([(self.connections - 1) % 256]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()


def trial_processes(scratch):
    found = psutil.process_iter(["environ"])
    marks = ((each, (each.info["environ"] or {}).get(MARK_VARIABLE, "")) for each in found)
    return [each for each, mark in marks if mark.startswith(str(scratch))]


def listing(folder):
    files = (os.path.join(root, name) for root, _, names in os.walk(folder) for name in names)
    return {file: os.lstat(file).st_mtime_ns for file in files}


def write_wheel(folder, name, version, source):
    record = f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": source,
        f"{record}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{record}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{record}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
