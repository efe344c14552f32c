import json
import re
from pathlib import Path

import pytest

from jupyter_kerneldoctor.cli.main import main
from jupyter_kerneldoctor.diagnosis.engine import diagnose
from jupyter_kerneldoctor.diagnosis.operator_files import MAX_FILE_BYTES, load_catalogue
from jupyter_kerneldoctor.model import Evidence

from .examples import CATALOGUE, evidence_of

DOCS = (Path(__file__).parents[2] / "docs" / "adding-causes.md").read_text(encoding="utf-8")
GOOD = re.search(r"```toml\n(.*?)```", DOCS, re.DOTALL)[1]
REMEDY = re.findall(r"```toml\n(.*?)```", DOCS, re.DOTALL)[1]
MATCH = "'SOLVER: all {number} seats are taken'"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_CONFIG_DIR", str(tmp_path))
    folder = tmp_path / "kerneldoctor" / "causes"
    folder.mkdir(parents=True)
    return folder


def load():
    warnings = []
    catalogue = load_catalogue(warnings.append)
    return catalogue, [cause.id for cause in catalogue.causes if cause.origin], warnings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_documented_file_works_however_it_was_saved(folder, encoding, newline):
    text = GOOD.replace("The solver", "The café's solver").replace("\n", newline)
    (folder / "site.toml").write_bytes(text.encode(encoding))
    catalogue, _, warnings = load()
    found = diagnose(Evidence(log="SOLVER: all 8 seats are taken"), catalogue)
    assert found.summary == "The café's solver ended the kernel: all 8 licences are in use."
    assert warnings == []


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (MATCH, "'SOLVER: (oops'", "'match' is not a regular expression"),
        (MATCH, r"'SOLVER(\w+)+x'", "'match' repeats a group"),
        (MATCH, r"'SOLVER(a)\1'", "'match' has a back-reference"),
        (MATCH, r"'\d+'", "'match' needs a run of 4"),
        (MATCH, "'SOLVER|other'", "'match' has | outside"),
        (MATCH, "'SOLVER {seats}'", "'match' has {seats}"),
        (MATCH, "7", "'match' must be text"),
        (f"match = {MATCH}", "", "'match' is missing"),
        ("{place}", "{plaec}", "'summary' uses {plaec}"),
        ("{place}", "{place", "'summary' has a brace"),
        ("{place}", "{culprit}", "'summary' needs a default"),
        ("resource-limit", "licence", "'category' has 'licence'"),
        ("title =", "titel = 'x'\ntitle =", "'titel' is not a known field"),
        ("command =", "comand =", "'fixes.comand' is not a known field"),
        ("licence-seats", "segfault", "'id' is taken by a built-in cause"),
        ("licence-seats", "Licence Seats", "'id' must be"),
        ("title =", "docs = 'javascript:x'\ntitle =", "'docs' must be"),
    ],
)
def test_a_bad_cause_is_named_and_its_neighbour_still_loads(folder, old, new, complaint):
    (folder / "site.toml").write_text(GOOD.replace(old, new) + GOOD.replace("licence-seats", "ok"))
    _, added, [warning] = load()
    assert added == ["ok"]
    assert "site.toml" in warning and f"field {complaint}" in warning


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"[[cause]\n", "line 1"),
        (bytes(range(256)), "not a text file"),
        (b"", "no [[cause]]"),
        (b"[cause]\nid = 'x'", "no [[cause]]"),
        (b"a = " + b"[" * 9000, "not valid TOML"),
        (b"#" * (MAX_FILE_BYTES + 1), "larger than 256 KB"),
    ],
    ids=["syntax", "binary", "empty", "one-table", "deep", "large"],
)
def test_a_bad_file_is_named_and_breaks_nothing(folder, data, complaint):
    (folder / "a.toml").write_bytes(data)
    (folder / "b.toml").write_text(GOOD)
    _, added, [warning] = load()
    assert added == ["licence-seats"]
    assert "a.toml" in warning and complaint in warning


def test_captured_text_reaches_a_command_only_when_it_is_plain(folder):
    text = GOOD.replace("are taken", "are taken by {detail}").replace("--list", "{detail}")
    (folder / "site.toml").write_text(text)
    catalogue, _, _ = load()

    def command(holder):
        evidence = Evidence(log=f"SOLVER: all 8 seats are taken by {holder}")
        return diagnose(evidence, catalogue).fixes[1].command

    assert command("the lab") == "solver-seats 'the lab'"
    assert command("--all") is None
    assert command("$(id)") is None


def test_the_command_lists_shows_and_reports(folder, capsys):
    (folder / "site.toml").write_text(GOOD)
    assert main(["causes", "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["causes"]) == len(CATALOGUE.causes) + 1
    assert main(["causes", "licence-seats"]) == 0
    assert "solver-seats --list" in capsys.readouterr().out
    assert main(["causes", "segfalt"]) == 1
    assert "Did you mean segfault" in capsys.readouterr().err
    (folder / "twin.toml").write_text(GOOD)
    assert main(["causes", "resource-limit"]) == 1
    output = capsys.readouterr()
    assert "disk-full" in output.out and "segfault" not in output.out
    assert re.search(r"twin\.toml: field 'id' is taken by .*site\.toml", output.err)


def test_the_documented_remedy_goes_ahead_of_the_built_in_ones(folder):
    (folder / "site.toml").write_text(REMEDY)
    catalogue, _, warnings = load()
    cells = "earlier: import archive, pandas\nline: pandas.concat(archive.read_all())"
    fixes = diagnose(evidence_of(f"{cells}\nfinding: oom-confirmed"), catalogue).fixes
    assert fixes[0].text.startswith("Pass years=2024") and "concat" in fixes[1].text
    assert warnings == []


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"out-of-memory"', '"oom"', "'for' has 'oom', which is no cause or category"),
        ("library =", "experiments =", "'experiments' must list tables, or import-order"),
        ("library =", "experiments = { env = 'A=$(b)' }\nlibrary =", "must be NAME=value"),
        ("library =", "experiments = { package = 'a' }\nlibrary =", "package and version"),
        ("library =", "signs =", "'signs' has 'archive', which is not one of"),
        ("years=2024", "{years}", "uses {years}, which nothing captures"),
        ("archive-read-all", "pandas-merge", "taken by a built-in remedy"),
    ],
)
def test_a_faulty_remedy_is_named_and_its_neighbour_still_loads(folder, old, new, complaint):
    (folder / "site.toml").write_text(GOOD + REMEDY.replace(old, new))
    catalogue, causes, (warning,) = load()
    assert complaint in warning and "Skipped remedy" in warning
    assert causes == ["licence-seats"] and catalogue.remedies == CATALOGUE.remedies
