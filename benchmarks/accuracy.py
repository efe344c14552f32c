"""How often `explain` gives the right category for labelled logs, and advice that helped.

The file has one JSON object on each line: `id`, `log`, `category`, and optionally `exit` and
`also_ok`, a list of other acceptable categories. An answer is right if it is acceptable, unknown
if it is an unacceptable `unknown`, and wrong otherwise. `first_fixes` is a regular expression,
of any case, for the real resolution. It is sought in the first two fixes, with their commands.
"""

import argparse
import json
import re
import sys
from collections import Counter
from pathlib import Path

from jupyter_kerneldoctor.diagnosis.loading import builtin_catalogue
from jupyter_kerneldoctor.diagnosis.logs.explaining import explain_text
from jupyter_kerneldoctor.diagnosis.logs.status import parse_exit
from jupyter_kerneldoctor.diagnosis.parsing.terminal_text import one_line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--misses", action="store_true", help="list the answers that are not right")
    arguments = parser.parse_args()
    catalogue = builtin_catalogue()
    outcomes: Counter[str] = Counter()
    helped: Counter[bool] = Counter()
    for path in arguments.files:
        try:
            lines = path.read_text(encoding="utf-8-sig").split("\n")
        except (OSError, UnicodeError) as error:
            sys.exit(f"cannot read {path}: {error}")
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                case = json.loads(line)
                acceptable = [case["category"], *(case.get("also_ok") or ())]
                found = explain_text(case["log"], parse_exit(case.get("exit")), catalogue).diagnosis
            except (ValueError, KeyError, TypeError) as error:
                sys.exit(f"{path}, line {number}: {error!r}")
            miss = "unknown" if found.category == "unknown" else "wrong"
            outcome = "right" if found.category in acceptable else miss
            outcomes[outcome] += 1
            name = case.get("id", f"line {number}")
            if case.get("first_fixes") and case["category"] != "unknown":
                advice = " ".join(f"{fix.text} {fix.command or ''}" for fix in found.fixes[:2])
                has_helped = bool(re.search(case["first_fixes"], advice, re.IGNORECASE))
                helped[has_helped] += 1
                if arguments.misses and not has_helped:
                    print(one_line(f"no help: {name}: {found.cause}"))
            if arguments.misses and outcome != "right":
                answer = f"{found.category} ({found.cause}, {found.confidence})"
                print(one_line(f"{outcome}: {name}: {answer}, not {' or '.join(acceptable)}"))
    if not (total := outcomes.total()):
        sys.exit("no cases found")
    for outcome in ("right", "unknown", "wrong"):
        print(f"{outcome:8}{outcomes[outcome]:4} of {total}  {outcomes[outcome] / total:6.1%}")
    if resolved := helped.total():
        share = f"{helped[True]:4} of {resolved}  {helped[True] / resolved:6.1%}"
        print(f"helped  {share}, of those with a cause and a known resolution")


if __name__ == "__main__":
    main()
