"""The report holds no string, comment or magic's argument of the source."""

import base64
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_kerneldoctor.incidents.report.markdown import bug_report
from jupyter_kerneldoctor.model import (
    Cell,
    Clue,
    Culprit,
    Fix,
    NativeFrame,
    Output,
    Reproducer,
    Runtime,
)
from tests.harness import PATIENCE
from tests.incidents.report.incidents import DIAGNOSIS, incident
from tests.incidents.report.secret_forms import FORMS

WORD = "zugzwang"
LEFT_OUT = "This code is left out"


def shown(source, **options):
    report = bug_report(incident(source), **options)
    return report.partition("```python\n")[2].partition("\n```")[0]


def report_echoing(text, *cells):
    """Return the report of a kernel that ran `cells` and said `text`, which the verdict quotes."""
    diagnosis = replace(DIAGNOSIS, summary=f"At `{text}`.", evidence=(Clue("stderr", text),))
    return bug_report(incident(*cells, diagnosis=diagnosis, output=Output(text, text)))


def test_no_form_of_a_secret_is_shown():
    sources = [cell for form in FORMS for cell in form.replace("§", WORD).split("¶")]
    assert len(FORMS) == 329
    assert [source for source in sources if WORD[:5] in bug_report(incident(source))] == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            """f('a', "a", b'\\x61', r'b', '', n=3)  # why""",
            """f('[string 1]', "[string 1]", b'[string 1]', r'[string 2]', '', n=3)  # [comment]""",
        ),
        ('x = """a\nb"""\ny', 'x = """[string 1]\n"""\ny'),
        ('f"{x!r:>{width}} {{a" + t"{y}"', 'f"[string 1]" + t"[string 2]"'),
        # These need Python 3.12 in the kernel, whatever the server has.
        ('g(f"{d["a"]} b", n)', 'g(f"[string 1]", n)'),
        ('g(f"{f"{f"a"}"}", n)', 'g(f"[string 1]", n)'),
        ('g(f"{x # a }"\n}", n)', 'g(f"[string 1]\n", n)'),
        ('g(rf"\\{d["a"]}\\"", n)', 'g(rf"[string 1]", n)'),
        ('g(f"{x:\'^9}{x:#x}", n)', 'g(f"[string 1]", n)'),
        (
            "!ls a \\\n b\nx = !cat it's\n%env A b",
            "![string 1]\n\nx = ![string 2]\n%env [string 3]",
        ),
        ("if a:\n    %time f(b)\n%pwd", "if a:\n    %time [string 1]\n%pwd"),
        ("x = (a\n  %b)\ny = a != b", "x = (a\n  %b)\ny = a != b"),
        ("%%capture out\nf('a')", "%%capture [string 1]\nf('[string 2]')"),
        ("%%time\n%%bash -s a\nb=c", "%%time\n%%bash [string 1]\n[string 2]"),
        ("cd /data/a", "cd [string 1]"),
        ("password = typed\nf(token=token)", "password = typed\nf(token=token)"),
    ],
)
def test_placeholders(source, expected):
    assert shown(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        "x = 'it's §'",
        'x = "a"§"b"',
        'x = """a\n§',
        'x = f"{a §"',
        "x = “§”",
        "env PASSWORD §",
        "f(§,",
        '%time f("""\n§\n""")\n%time f("""\n""")',
        'f"{' * 200 + "§" + '}"' * 200,
    ],
)
def test_source_that_cannot_be_read_is_left_out(source):
    report = bug_report(incident(source.replace("§", WORD)))
    assert LEFT_OUT in report and WORD not in report


def test_source_in_another_language_is_shown_only_on_request():
    death = incident(f"P={WORD}", runtime=Runtime(language="bash"))
    assert WORD not in bug_report(death)
    assert WORD in bug_report(death, keep_strings=True)


def test_real_python_is_never_left_out():
    for path in sorted(Path(base64.__file__).parent.glob("[c-f]*.py"))[:12]:
        assert LEFT_OUT not in bug_report(incident(path.read_text("utf-8"))), path


def test_kept_strings_still_lose_credentials():
    source = 'read("sales.csv", "db://bob:abc@h")  # why\n%env DB_PASS=abcdef'
    expected = 'read("sales.csv", "db://[redacted]@h")  # why\n%env DB_PASS=[redacted]'
    assert shown(source, keep_strings=True) == expected


def test_source_that_is_quoted_elsewhere_has_the_same_placeholders():
    line = f"Github('{WORD}', 'ab')  # my cat"
    quoting = f"At `{line}`."
    diagnosis = replace(DIAGNOSIS, summary=quoting, fixes=(Fix(quoting, line),))
    script = Reproducer(f"x = 'other'\n{line}\n", "It died.", 5, 5)
    report = bug_report(incident(line, diagnosis=diagnosis, reproducer=script))
    assert report.count("Github('[string 1]', '[string 2]')") == 5
    assert "x = '[string 3]'" in report and "my cat" not in report


@pytest.mark.parametrize(
    "form",
    [
        'Github("§")',
        'f"{x}§{y}"',
        'f"{d["§"]}"',
        '"postgresql://bob:§@db/shop"',
        '"host=h password=§"',
        "\"ALTER ROLE bob IDENTIFIED BY '§'\"",
        '"""first\n§\nlast"""',
        "!mysql -p§",
        "!lftp -u bob,§ host",
        "%env A=§",
        "%%bash\nlogin '§'",
        "login('§'",
    ],
)
def test_a_string_of_an_earlier_cell_is_masked_in_output(form):
    report = report_echoing(f"refused {WORD} twice", form.replace("§", WORD), "f()")
    assert WORD not in report and report.count("refused [") == 4


@pytest.mark.parametrize(
    "echo",
    [
        quote("p@ss/w\\örd 7", safe=""),
        repr("p@ss/w\\örd 7")[1:-1],
        repr("p@ss/w\\örd 7".encode())[2:-1],
        base64.b64encode("p@ss/w\\örd 7".encode()).decode(),
    ],
)
def test_an_encoded_string_is_known(echo):
    assert "sent [string 1] twice" in report_echoing(f"sent {echo} twice", r"x = 'p@ss/w\\örd 7'")


@pytest.mark.parametrize("cut", ["f(x, 'correct…", "f(x, 'corr...", "…rse-battery-staple'"])
def test_a_string_that_was_cut_is_known(cut):
    report = report_echoing(cut, "x = 'correct-horse-battery-staple'")
    assert "corr" not in report and "battery" not in report


def test_a_short_or_common_string_does_not_take_words_out_of_sentences():
    report = report_echoing("a test of 'test', tern, pattern", "f('test', 'tern')")
    assert "a test of '[string 1]', [string 2], pattern" in report


def test_our_own_words_and_the_stack_stay_whole():
    frame = "db::login(char const*, char const*)"
    report = bug_report(
        incident(
            "load('pointer', 'pyarrow', 'const')",
            diagnosis=replace(DIAGNOSIS, summary="pyarrow crashed."),
            culprit=Culprit("pyarrow", "15", None),
            native_stack=(NativeFrame(frame, "libdb.so"),),
            output=Output("pyarrow failed"),
        )
    )
    for text in ("pyarrow crashed.", "A bad pointer.", frame, "pyarrow failed"):
        assert text in report


def test_a_secret_seen_only_in_output_is_known_elsewhere():
    output = Output("refused Tu1ip-42x", "password=Tu1ip-42x")
    assert "Tu1ip" not in bug_report(incident("f()", output=output))


def test_no_number_of_secrets_crowds_one_out():
    cells = [f"x = 'made-{number}x'" for number in range(500)]
    assert "made-" not in report_echoing("made-0x made-250x made-499x", *cells)


def test_the_fatal_line_is_found_below_a_string_of_many_lines():
    source = 'secret = """' + "line\n" * 200 + '"""\ncrash()\n' + "after()\n" * 200
    assert "crash()" in bug_report(incident(source, cell=Cell("c", 1, source, 202)))


PIECES = [*"()[]{},=:.#'\"\\\n !%$|", '"""', 'f"', "r'", "%%", "if ", "a"]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(*[st.lists(st.sampled_from(PIECES), max_size=8).map("".join)] * 2)
def test_nothing_around_a_string_shows_it(before, after):
    assert WORD not in bug_report(incident(f"{before}\nx\nx = '{WORD}'\n{after}"))


@pytest.mark.heavy
def test_no_source_takes_quadratic_time():
    # A child, because a regex cannot be interrupted.
    code = r"""
from jupyter_kerneldoctor.model import Output
from jupyter_kerneldoctor.incidents.report.markdown import bug_report
from tests.incidents.report.incidents import incident
for piece in ["(", "a=", "a.", "'a'+", "'", '\\"', "#", "f'{", "f'{a:{", "!a\n", "!a ", "%%time\n",
              "pw:", "<pw>", "\n", "a -", "'a:a'", "pw = '" + "a" * 99 + "'\n"]:
    text = piece * (64_000 // len(piece))
    bug_report(incident(text, output=Output(text)))
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=3 * PATIENCE)
