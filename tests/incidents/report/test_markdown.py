import platform
import re
from dataclasses import replace

import mistune
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_kerneldoctor.incidents.report.markdown import bug_report
from jupyter_kerneldoctor.model import (
    Cell,
    Clue,
    Culprit,
    Diagnosis,
    Fix,
    History,
    KernelRef,
    Library,
    Memory,
    NativeFrame,
    Output,
    PythonFrame,
    Runtime,
)
from tests.incidents.report.incidents import DIAGNOSIS, incident

render = mistune.create_markdown(escape=False)


def everywhere(text, times=1):
    """An incident with `text` in every field that a kernel can influence."""
    fixes = (Fix(text, text, text),) * times
    return incident(
        text,
        diagnosis=Diagnosis("unknown", text, "unknown", text, text, (Clue(text, text),), fixes),
        kernel=KernelRef("k", text),
        python_stack=(PythonFrame(text, 1, text),) * times,
        native_stack=(NativeFrame(text, text, text),) * times,
        native_stack_note=text,
        culprit=Culprit(text, text, text, text),
        runtime_copies=(Library(text, text, text),) * times,
        runtime=Runtime("linux", text, text, text, text, text),
        output=Output(text, text),
    )


def test_holds_what_a_maintainer_asks_for():
    report = bug_report(
        incident(
            "a @ b",
            diagnosis=replace(DIAGNOSIS, summary="scipy crashed in `csr_matvec`."),
            culprit=Culprit("scipy", "1.17.0", "_sparsetools.so", "csr_matvec"),
            python_stack=(PythonFrame("<cell 1>", 1, "<module>"),),
            native_stack=(NativeFrame("csr_matvec<int>", "_sparsetools.so", "scipy"),),
            runtime=Runtime("linux", "Debian 12", "x86_64", "python", "/env/bin/python", "3.11.7"),
            memory=Memory(peak=2**30, limit=2**32),
            output=Output("last words\n"),
        )
    )
    assert report.startswith("## scipy crashed in `csr_matvec`.\n")
    for part in (
        "- Exit: SIGSEGV",
        "- At fault: scipy 1.17.0 in csr_matvec",
        "- Peak memory: 1 GB of 4 GB",
        "### In [1], line 1\n\n```python\na @ b\n```",
        "<cell 1>, line 1, in <module>",
        "csr_matvec<int> _sparsetools.so (scipy)",
        "```text\nlast words\n```",
        "Linux, Debian 12, x86_64",
        "Python 3.11.7",
    ):
        assert part in report
    assert "None" not in report and "stdout" not in report


def test_every_field_is_redacted(monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_USER", "zelda")
    monkeypatch.setenv("JUPYTERHUB_API_TOKEN", "short-and-odd")
    monkeypatch.setenv("UNRELATED", "never-dumped")
    monkeypatch.setattr(platform, "node", lambda: "hyrule.castle.example")
    report = bug_report(everywhere("/home/ganon/x zelda on hyrule sent short-and-odd to ganon"))
    assert not re.search("ganon|zelda|hyrule|short-and-odd|never-dumped", report)
    assert "[home]/x [user] on [host] sent [redacted] to [user]" in report


def test_a_secret_from_an_earlier_cell_is_known_in_the_output():
    report = bug_report(incident("pwd = 'hunter22'", "f()", output=Output("refused hunter22")))
    assert "refused [string 1]" in report


PIECES = ["```", "`", "~~~", "\n", "\r", "<img src=x>", "![a](b)", "[a]: b", "# ", "\\", "*", " "]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from([*PIECES, "\x1b]0;", "\ud800", "a"]), max_size=10).map("".join))
def test_no_text_becomes_markup(text):
    def tags(text):
        report = bug_report(everywhere(f"{text}x"))
        assert b"\x1b" not in report.encode()
        return [tag for tag in re.findall(r"<(\w+)", render(report)) if tag != "code"]

    assert tags(text) == tags("")


def test_nobody_is_pinged():
    report = bug_report(incident(diagnosis=replace(DIAGNOSIS, summary="Error #15 by @team")))
    assert "#15" not in report and "@team" not in report


@pytest.mark.parametrize("text", ["a line of output\n" * 500, "wide " * 2000], ids=["long", "wide"])
@pytest.mark.heavy
def test_fits_an_issue_and_keeps_the_last_words(text):
    report = bug_report(replace(everywhere(text, 9), output=Output(f"{text}last words")))
    assert len(report) < 65536
    assert "last words\n```" in report


def test_a_long_cell_is_shown_around_the_fatal_line():
    source = "\n".join(f"step({number})" for number in range(1, 501))
    report = bug_report(incident(source, cell=Cell("c", 1, source, 300)))
    assert "step(300)" in report and "step(1)" not in report and "step(500)" not in report


def test_withheld_source_is_not_shown():
    report = bug_report(incident("private()", history=History(withheld=True)))
    assert "private()" not in report and "turned off" in report
