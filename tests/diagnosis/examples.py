"""Turns a cause's example into Evidence.

An example is the text that a kernel printed, with optional lines `exit: SIGABRT`, `phase: idle`
and `finding: launch-failed error=ENOENT`. With a phase it is a watched kernel's stderr, and without
one a pasted log. A remedy's may also have `line: CODE`, `earlier: CODE`, `loaded: LIBRARY`,
`culprit: PACKAGE`, `changed: PACKAGE [since-start]` and `growth: steady`.
"""

from jupyter_kerneldoctor.diagnosis.engine import diagnose
from jupyter_kerneldoctor.diagnosis.loading import builtin_catalogue
from jupyter_kerneldoctor.diagnosis.parsing.exit_status import read_exit
from jupyter_kerneldoctor.diagnosis.toml_files import read_data
from jupyter_kerneldoctor.model import (
    Cell,
    Change,
    Culprit,
    Evidence,
    Finding,
    Growth,
    Memory,
    RanCell,
)

CATALOGUE = builtin_catalogue()
CAUSES = {cause.id: cause for cause in CATALOGUE.causes}
NOISE = read_data("context.toml")["noise"]


def evidence_of(example, **fields):
    lines, findings, earlier = [], [], []
    for line in example.split("\n"):
        key, _, value = line.partition(": ")
        if key == "exit":
            fields["exit"] = read_exit(value)
        elif key == "phase":
            fields["phase"] = value
        elif key == "line":
            fields["cell"] = Cell("c", 2, value, 1)
        elif key == "earlier":
            earlier.append(value)
            fields["earlier_cells"] = (RanCell(1, "\n".join(earlier)),)
        elif key == "culprit":
            fields["culprit"] = Culprit(value, "1.0", f"/e/{value}.so")
        elif key == "loaded":
            fields["loaded_libraries"] = (value,)
        elif key == "changed":
            fields["changes"] = (Change(value.split()[0], "1.0", 600, "since-start" in value),)
        elif key == "growth":
            fields["memory"] = Memory(growth=Growth(value, 1 << 30))
        elif key == "finding":
            kind, *details = value.split()
            findings.append(Finding(kind, f"Seen: {kind}.", dict(d.split("=") for d in details)))
        else:
            lines.append(line)
    fields["stderr" if "phase" in fields else "log"] = "\n".join(lines)
    if "phase" in fields:
        fields.setdefault("incident_id", "20250301-100000-0a1b2c3d")
    return Evidence(findings=tuple(findings), **fields)


def verdict(example, **fields):
    return diagnose(evidence_of(example, **fields), CATALOGUE)
