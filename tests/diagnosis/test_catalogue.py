import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from jupyter_kerneldoctor.cli.causes import markdown
from jupyter_kerneldoctor.diagnosis.checks import check_cause
from jupyter_kerneldoctor.diagnosis.endings import STATUSES
from jupyter_kerneldoctor.diagnosis.engine import diagnose_error
from jupyter_kerneldoctor.diagnosis.patterns import Pattern
from jupyter_kerneldoctor.model import (
    Category,
    Cell,
    Evidence,
    FindingKind,
    Runtime,
    Worker,
    WorkerDeath,
)

from .examples import CATALOGUE, CAUSES, NOISE, evidence_of, verdict

each_cause = pytest.mark.parametrize("cause", CATALOGUE.causes, ids=lambda cause: cause.id)


@each_cause
def test_examples_hit_and_near_misses_do_not(cause):
    check_cause(cause)
    assert cause.examples and cause.near_misses
    for example in cause.examples:
        found = verdict(example, cell=Cell("c", 1234, "", 567))
        assert found.cause == cause.id, example
        assert re.fullmatch(r"[^{}\n]{15,139}[.…]", found.summary)
        assert found.explanation and found.fixes
        assert found.evidence or cause.category == "unknown"
    for near_miss in cause.near_misses:
        assert verdict(near_miss).cause != cause.id, near_miss


@pytest.mark.parametrize("line", ["pool.map(work, parts)", "!pkill -9 -f work"])
@pytest.mark.parametrize("status", ["SIGKILL", "SIGTERM", "SIGSEGV", "SIGABRT", "SIGBUS", "3"])
def test_a_workers_death_is_not_called_the_kernels(line, status):
    death = WorkerDeath(Worker(7, "python"), None, "Pool", True)
    found = verdict(f"line: {line}\nphase: executing\nexit: {status}", worker_death=death)
    assert "worker" in found.summary and "kernel" not in found.summary


@each_cause
def test_sifting_by_keyword_keeps_the_verdict(cause):
    keywords = CATALOGUE.keywords()
    for example in cause.examples:
        kept = [
            line
            for line in example.split("\n")
            if line.startswith(("exit: ", "phase: ", "finding: ", "line: "))
            or any(keyword in line.lower() for keyword in keywords)
        ]
        assert verdict("\n".join(kept)).cause == cause.id


@pytest.mark.parametrize("cause", [c for c in CATALOGUE.causes if c.survivable], ids=lambda c: c.id)
def test_a_survived_fault_claims_no_death(cause):
    raised = [Evidence(exception=evidence_of(example).log) for example in cause.examples]
    found = next(filter(None, (diagnose_error(evidence, CATALOGUE) for evidence in raised)))
    assert found.cause == cause.id
    text = f"{found.summary} {found.explanation}"
    assert not re.search(r"died|crashed|(ended|stopped|killed) the kernel", text)


@pytest.mark.parametrize("noise", NOISE, ids=lambda noise: noise["match"][:30])
def test_noise_is_never_evidence(noise):
    pattern, line = Pattern(noise["match"]), noise["example"]
    pattern.check()
    assert pattern.search(line, 0, len(line))
    assert verdict(line).cause == "unknown"
    assert verdict(f"{line}\nphase: startup\nexit: 1").cause == "exited-at-start"


def test_every_category_finding_and_status_has_a_cause():
    causes = CATALOGUE.causes
    assert len(CAUSES) == len(causes) >= 80
    assert {cause.category for cause in causes} == set(get_args(Category))
    used = {kind.partition(":")[0] for cause in causes for kind in cause.findings}
    used |= {sign for remedy in CATALOGUE.remedies for sign in remedy.signs}
    assert set(get_args(FindingKind)) - used == {"compiled-at-run-time"}  # It leads to "numba".
    assert {status for cause in causes for status in cause.statuses} == set(STATUSES)


@each_cause
def test_advice_to_use_pip_allows_for_environments_without_it(cause):
    made_by_uv = Runtime(interpreter="/e/bin/python", prefix="/e", installer="pip", needs_uv=True)
    assert "-m pip" not in str(verdict(cause.examples[0], runtime=made_by_uv).fixes)
    unknown = str(verdict(cause.examples[0]).fixes)
    assert "-m pip" not in unknown or "made by uv" in unknown


def test_the_docs_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "causes.md"
    assert page.read_text(encoding="utf-8") == markdown(CATALOGUE.causes) + "\n", (
        "run: jupyter kerneldoctor causes --markdown > docs/causes.md"
    )


def test_the_engine_imports_nothing_of_jupyter():
    code = "import sys, jupyter_kerneldoctor.diagnosis.engine; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jupyter_core", "jupyter_client", "jupyter_server", "traitlets"} & set(loaded)
