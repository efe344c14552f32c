"""One bad object loses only itself."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.harness import SEGFAULT, wait_for
from tests.monitor.rescue.helpers import ask_to_restore, crash, reasons, rescue_of, restore

GOOD = "before = [1]; after = [before] * 5000"
GOOD_IS_BACK = "assert after[0] is before and len(after) == 5000"


def reducing(body):
    return f"import ctypes, time\nclass Bad:\n    def __reduce__(self): {body}\nbad = Bad()\n{GOOD}"


def test_each_is_skipped_with_its_reason_and_its_cell(server, kernel):
    kernel.run("import socket, sqlite3, threading\nlock = threading.Lock()", "locks")
    kernel.run("with open('note.txt', 'w') as closed: pass\nopened = open('note.txt')", "files")
    kernel.run("db = sqlite3.connect(':memory:')\nlinks = {'a': socket.socket()}", "links")
    kernel.run("def f():\n    lock = db = 1\nlinks['b'] = lock\nrows = (n for n in [1])", "rows")
    deep = "deep = []\nfor _n in range(100_000): deep = [deep]"
    incident = crash(kernel, f"{deep}\n{GOOD}", "fatal = threading.Lock()\nimport os; os.abort()")
    answer, unmovable = restore(kernel, incident), "which cannot be moved to another process."
    assert reasons(answer) == {
        "lock": "It is a _thread.lock, which cannot be moved to another process.",
        "fatal": "It is a _thread.lock, which cannot be moved to another process.",
        "closed": "It is a file that was closed.",
        "opened": "It is an open file.",
        "db": "It is a sqlite3.Connection, which cannot be moved to another process.",
        "links['a']": "It is a socket.socket, which stands for a file descriptor of the old kernel."
        " The rest of links is not affected.",
        "links['b']": f"It is a _thread.lock, {unmovable} The rest of links is not affected.",
        "rows": "It is a generator, which cannot be moved to another process.",
        "deep": "It is nested too deeply to be saved.",
    }
    cells = {each["name"]: each["cell"]["id"] for each in answer["skipped"] if each["cell"]}
    assert cells == {
        "lock": "locks",
        "opened": "files",
        "db": "links",
        "links['a']": "links",
        "links['b']": "links",
        "rows": "rows",
        "deep": None,
    }
    assert rescue_of(server, incident)["skipped"] == answer["skipped"]
    kernel.run(GOOD_IS_BACK)


def test_the_route_and_the_command_list_the_cells_behind_what_is_missing(server, kernel):
    cells = {
        "make": "import sqlite3\ndb = sqlite3.connect(':memory:')",
        "define": "def fill(): db.execute('insert into t values (1)')",
        "table": "db.execute('create table t (n)')",
        "unrelated": "answer = 42",
        "fill": "fill()  # \x1b[2J",
    }

    def die():
        for cell_id, source in cells.items():
            kernel.run(source, cell_id)
        return kernel.die("db.commit()\nimport os; os.abort()", "fatal")

    incident = die()
    answer = restore(kernel, incident)
    assert [each["id"] for each in answer["cells"]] == ["make", "table", "fill", "fatal"]
    assert answer["skipped"][0]["cell"]["id"] == "make"
    assert rescue_of(server, incident)["cells"] == answer["cells"]

    printed = server.home.cli("restore", die()["id"]).stdout
    assert "\x1b" not in printed
    assert [line.partition(" #")[0] for line in printed.splitlines() if "(db)" in line] == [
        "  In [1] (db): db = sqlite3.connect(':memory:')",
        "  In [3] (db): db.execute('create table t (n)')",
        "  In [5] (db): fill()",
        "  In [6] (db), running when the kernel ended: db.commit()",
    ]


def test_one_that_crashes_when_read(kernel):
    setup = reducing("ctypes.string_at(0)") + "\nmixed = {'own': Bad(), 'bad': bad, 'n': before}"
    found = reasons(restore(kernel, crash(kernel, setup)))
    assert found["bad"] == "Reading it crashed. It may be what killed the kernel."
    assert sorted(found) == ["bad", "mixed['bad']", "mixed['own']"]
    kernel.run(f"{GOOD_IS_BACK}; assert mixed['n'] is before")


def test_a_crash_late_in_a_long_save_costs_nothing_before_it(kernel):
    slow = "class Slow:\n    def __reduce__(self): time.sleep(1.2); return list, ()\nslow = Slow()"
    setup = f"{reducing('ctypes.string_at(0)')}\n{slow}\nbad.size = bytes(99_999)"
    last = "last = [before, bytes(500_000)]"
    assert list(reasons(restore(kernel, crash(kernel, f"{setup}\n{last}")))) == ["bad"]
    kernel.run(f"{GOOD_IS_BACK}; assert last[0] is before and slow == []")


def test_a_container_comes_back_without_its_connection_and_says_so_when_that_is_used(kernel):
    setup = """\
import queue, sqlite3, threading
class Store:
    guard = threading.Lock()
    def __init__(self): self.db, self.rows, self.me = sqlite3.connect(":memory:"), [1, 2], self
store = Store()
work = {"stores": [store], "jobs": queue.Queue(), "rate": 3}"""
    answer = restore(kernel, crash(kernel, setup))
    assert {"Store", "store", "work"} < {*answer["restored"]}
    assert {(each["name"], each["part_of"]) for each in answer["skipped"]} >= {
        ("Store.guard", "Store"),
        ("store.db", "store"),
        ("work['stores'][0].db", "work"),
        ("work['jobs']", "work"),
    }
    kernel.run("assert work['stores'][0] is store is store.me and store.rows == [1, 2]; work")
    for use in ("store.db.execute('select 1')", "if store.db: pass", "with Store.guard: pass"):
        (error,) = kernel.run(use, may_fail=True).errors
        assert error.startswith("NotRestoredError: The ") and "Make it again" in error
    again = restore(kernel, kernel.die(SEGFAULT))
    assert "earlier restore" in reasons(again)["store.db"] and "store" in again["restored"]


def test_one_whose_memory_is_corrupt(kernel):
    ruin = "ctypes.c_void_p.from_address(id(bad) + 8).value = 8; ctypes.string_at(0)"
    answer = restore(kernel, crash(kernel, f"import ctypes; bad = [2]; {GOOD}", ruin))
    assert "crashed" in reasons(answer)["bad"] and len(answer["skipped"]) == 1
    kernel.run(GOOD_IS_BACK)


def test_one_that_hangs_when_read(kernel):
    assert "hung" in reasons(restore(kernel, crash(kernel, reducing("time.sleep(999)"))))["bad"]
    kernel.run(GOOD_IS_BACK)


def test_one_that_never_ends(kernel):
    endless = "return list, (), None, iter(lambda: bytes(100_000), None)"
    assert "more memory" in reasons(restore(kernel, crash(kernel, reducing(endless))))["bad"]
    kernel.run(GOOD_IS_BACK)


def test_one_that_cannot_be_rebuilt_and_its_value_is_not_told(server, kernel):
    setup = reducing("return int, ('hunter' + '2',)") + "\nboth = [Bad(), [2]]"
    setup += "\ninner = [both[1]] * 900; holder = [both[0]] * 900"
    incident = crash(kernel, f"{setup}\nlast = [inner[0], before] * 9000")
    answer = restore(kernel, incident)
    assert reasons(answer) == {
        **dict.fromkeys(["bad", "both"], "Rebuilding it raised ValueError."),
        "holder": "It shares an object with both, which could not be rebuilt.",
    }
    kernel.run(f"{GOOD_IS_BACK}\nassert last[0] is inner[0] == [2] and last[1] is before")
    stored = server.api("GET", f"kerneldoctor/incidents/{incident['id']}")
    assert "hunter2" not in json.dumps(stored) + server.log()


def test_one_whose_module_is_gone(kernel, tmp_path):
    (tmp_path / "gone.py").write_text("class Thing: pass")
    setup = f"import sys; sys.path.append({str(tmp_path)!r})\nimport gone; thing = gone.Thing()"
    incident = crash(kernel, f"{setup}\n{GOOD}")
    (tmp_path / "gone.py").unlink()
    reason = "It needs the module gone, which cannot be imported."
    assert reasons(restore(kernel, incident)) == {"gone": reason, "thing": reason}
    kernel.run(GOOD_IS_BACK)


def test_one_that_kills_the_new_kernel(kernel):
    answer = restore(kernel, crash(kernel, reducing("return ctypes.string_at, (0,)")))
    assert reasons(answer) == {"bad": "Rebuilding it killed the new kernel."}
    kernel.run(GOOD_IS_BACK)


def test_gpu_data_is_never_touched(kernel):
    setup = """\
class Array:
    __module__, __cuda_array_interface__ = "cupy", None
    def __reduce__(self): raise SystemExit
weights = Array()"""
    reason = reasons(restore(kernel, crash(kernel, setup)))["weights"]
    assert reason == "It is data on a GPU, which ended with the kernel."


def test_an_interrupt_keeps_the_rest_for_another_try(server, kernel, tmp_path):
    marker = str(tmp_path / "begun")
    wait = (
        f"import os, time\nif not os.path.exists({marker!r}): os.mkdir({marker!r}); time.sleep(99)"
    )
    incident = crash(kernel, reducing(f"return exec, ({wait!r}, {{}})"))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(restore, kernel, incident)
        wait_for((tmp_path / "begun").exists)
        wait_for(lambda: kernel.status()["copy"]["restoring"]["name"] == "bad")
        assert "already" in ask_to_restore(kernel, incident).json()["message"]
        server.api("POST", f"kernels/{kernel.id}/interrupt")
        assert "interrupted" in reasons(first.result())["after"]
    assert rescue_of(server, incident)["state"] == "available"
    assert rescue_of(server, incident)["restored_at"] > incident["time"]
    assert restore(kernel, incident)["restored"][-2:] == ["after", "bad"]
    kernel.run(GOOD_IS_BACK)
