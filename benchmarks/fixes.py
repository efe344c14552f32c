"""How often `find-fix` finds a fix that works when it is pasted, in real environments.

python -m benchmarks.fixes CASES.json [ID...]
"""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path

from tests.harness import Home, Server
from tests.managed import Managed
from tests.trials.helpers import find_fix, listing


def death_in(server, name, cells):
    if cells:
        kernel = server.kernel(name)
        for cell in cells[:-1]:
            kernel.run(cell, may_fail=True)
        death = kernel.die(cells[-1])
    else:
        death = server.wait_for_incident(kernel_id=server.start_session(name))
    server.end_all_kernels()
    return death


def try_case(case, folder, manager=None):
    """Return the death, the result of `find-fix` and its seconds. Raise if its fix fails."""
    home, cells = Home(folder), case["cells"]
    has_kernel = any(re.match(r"ipykernel\b", each) for each in case["packages"])
    packages = ["ipykernel"] * (not has_kernel) + case["packages"]
    manager = manager or case["manager"].replace("conda", "micromamba")
    managed = Managed(manager, home.root, packages, case["python"])
    if case.get("then"):
        managed.pip_install(*case["then"])
    for name, text in case.get("files", {}).items():
        (home.root / name).write_text(text)
    name = home.add_kernelspec("case", python=managed.python, env=case.get("env", {}))
    server = Server(home, env=managed.variables)
    try:
        death, before = death_in(server, name, cells), listing(managed.prefix)
        began = time.monotonic()
        result = find_fix(home, **managed.variables)
        seconds = time.monotonic() - began
        assert listing(managed.prefix) == before, "the environment was changed"
        if fix := result["fix"]:
            is_cell = fix["command"].startswith(("%", "import "))
            if not is_cell:
                managed.run(fix["command"])
            managed.sync()
            kernel, may_raise = server.kernel(name), "ordinary exception" in result["summary"]
            for cell in [fix["command"]] * is_cell + (cells or ["1"]):
                kernel.run(cell, may_fail=may_raise)
        return death, result, seconds
    finally:
        server.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("ids", nargs="*")
    arguments = parser.parse_args()
    cases = json.loads(arguments.cases.read_text())
    cases = cases["environments"] if isinstance(cases, dict) else cases
    cases = [each for each in cases if each["id"] in arguments.ids or not arguments.ids]
    fixed = 0
    for case in cases:
        with tempfile.TemporaryDirectory() as folder:
            try:
                death, result, seconds = try_case(case, folder)
            except Exception as error:
                print(f"{case['id']}: FAILED {type(error).__name__} {error}", flush=True)
                continue
        fixed += bool(result["fix"])
        lines = [f"{case['id']}: {result['summary']} ({seconds:.0f} s)"]
        lines.append(f"death: {death['diagnosis']['summary']}")
        lines += [f"advice: {each['text']}" for each in death["diagnosis"]["fixes"][:2]]
        lines += [f"{t['outcome']}: {t['change']}. {t['detail'][:120]!r}" for t in result["trials"]]
        lines += [f"not tried: {each['change']}. {each['reason']}" for each in result["skipped"]]
        lines += [f"run: {result['fix']['command']}"] if result["fix"] else []
        print("\n    ".join(lines), flush=True)
    print(f"A fix worked for {fixed} of {len(cases)}.")


if __name__ == "__main__":
    main()
