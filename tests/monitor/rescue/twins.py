"""Runs the same cells in a kernel that is restored and in a twin that never died."""

import json
import uuid
from dataclasses import dataclass, field

from tests.harness import SEGFAULT
from tests.monitor.rescue.helpers import restart, restore


@dataclass
class Case:
    cells: list
    after: list
    files: dict = field(default_factory=dict)
    run_first: tuple = ()  # the cells that the user runs again before restoring
    named: tuple = ()  # Each is somewhere in the answer. With none, nothing may be reported.


def kernel_beside(server, files, name="python3"):
    folder = server.home.root / uuid.uuid4().hex[:8]
    folder.mkdir()
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    kernel = server.kernel(name, f"{folder.name}/work.ipynb")
    kernel.folder = folder
    return kernel


def printed(kernel, cells):
    results = [kernel.run(cell, may_fail=True) for cell in cells]
    return [(each.stdout, each.errors) for each in results]


def twins_output(server, case, name="python3"):
    twin = kernel_beside(server, case.files, name)
    for cell in case.cells:
        twin.run(cell)
    output = printed(twin, case.after)
    twin.shut_down()
    return output


def restored_output(server, case, way, name="python3"):
    """Returns the output of the later cells, and the restore's answer."""
    kernel = kernel_beside(server, case.files, name)
    for cell in case.cells:
        kernel.run(cell)
    if way == "restart":
        answer = restart(kernel)
    else:
        incident = kernel.die(SEGFAULT)
        kernel.await_next_life(incident)
        for at in case.run_first:
            kernel.run(case.cells[at])
        answer = restore(kernel, incident)
    if way == "twice":
        answer = restore(kernel, kernel.die(SEGFAULT))
    output = printed(kernel, case.after)
    kernel.shut_down()
    return output, answer


def check(server, case, ways, name="python3"):
    expected = twins_output(server, case, name)
    assert any(stdout for stdout, _ in expected), expected
    for way in ways:
        output, answer = restored_output(server, case, way, name)
        reported = json.dumps([answer["skipped"], answer["reset"]])
        assert output == expected, f"after a {way}: {reported}"
        if way != "twice":
            assert [each for each in case.named if each not in reported] == [], reported
        assert case.named or reported == "[[], []]", reported
