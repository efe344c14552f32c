import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from jupyter_kerneldoctor.cli.main import COMMANDS
from jupyter_kerneldoctor.config import KernelDoctor

ROOT = Path(__file__).parent.parent
PAGES = sorted((ROOT / "docs").rglob("*.md"))
README, BENCHMARKS = ROOT / "README.md", ROOT / "benchmarks" / "README.md"
# The pages write a path from the repository, from the package, or from the Lab extension's source.
SOURCE_ROOTS = [ROOT, ROOT / "jupyter_kerneldoctor", ROOT / "labextension" / "src"]
# These begin the paths on a user's machine, or the routes, that the pages also name.
NOT_SOURCE = ("kerneldoctor/", "share/", "api/", "text/", "torch/", ".heavy/", ".venv/")


def on_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def read(page):
    return page.read_text(encoding="utf-8")


def source_paths(text):
    """Return the relative paths in a page's code spans and shell examples."""
    examples = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    words = [word for code in examples + spans for word in code.split()]
    paths = [word for word in words if re.fullmatch(r"[\w.-]+/[\w./-]*", word)]
    modules = re.findall(r"-m (benchmarks|scripts)\.(\w+)", text)
    return [path for path in paths if not path.startswith(NOT_SOURCE)] + [
        f"{folder}/{name}.py" for folder, name in modules
    ]


def test_the_manual_has_at_most_12_pages():
    assert 0 < len(PAGES) <= 12


def test_every_setting_is_documented_with_its_default():
    page = read(ROOT / "docs" / "operators.md")
    rows = [
        f"| `{name}` | `{trait.default_value!r}` | {trait.help} |"
        for name, trait in KernelDoctor.class_traits(config=True).items()
    ]
    assert [row for row in rows if row not in page] == []


def test_every_command_is_documented():
    first_section = read(ROOT / "docs" / "commands.md").split("\n## ")[1]
    assert re.findall(r"^\| `([\w-]+)", first_section, re.MULTILINE) == list(COMMANDS)


def test_the_readme_lists_every_page():
    pages = [page.relative_to(ROOT).as_posix() for page in (BENCHMARKS, *PAGES)]
    assert [page for page in pages if f"({page}) |" not in read(README)] == []


@on_each([README, BENCHMARKS, *PAGES])
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


# The page of causes quotes error messages, whose paths are not ours.
@on_each([README, BENCHMARKS, *(page for page in PAGES if page.name != "causes.md")])
def test_every_source_path_that_a_page_names_exists(page):
    paths = source_paths(read(page))
    assert [each for each in paths if not any((at / each).exists() for at in SOURCE_ROOTS)] == []


def test_contributing_names_a_file_for_each_step_of_a_death():
    page = read(ROOT / "docs" / "contributing.md")
    rows = re.findall(r"^\| \*\*(.*?)\*\* \|(.*?)\|", page, re.MULTILINE)
    steps = [step for step, files in rows if any(Path(each).suffix for each in source_paths(files))]
    assert steps == ["First seen", "Diagnosed", "Stored", "Shown"]


def test_the_pages_that_the_code_names_exist():
    folders = ["jupyter_kerneldoctor", "labextension/src", "benchmarks", "scripts", "etc"]
    files = [file for folder in folders for file in (ROOT / folder).rglob("*")]
    sources = [file for file in files if file.suffix in (".py", ".toml", ".ts", ".tsx", ".yml")]
    named = {name for file in sources for name in re.findall(r"(?<!/)docs/[\w-]+\.md", read(file))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_vs_code_takes_the_kernelspec_for_windows_for_ipykernel():
    """Its rule is in isKernelLaunchedViaLocalPythonIPyKernel, of its Jupyter extension."""
    page = read(ROOT / "docs" / "getting-started.md")
    usual = json.loads(re.search(r'"argv": (\[.*\])', page)[1])
    start = json.loads("[" + re.search(r"On Windows, begin `argv` with `(.*?)`", page)[1] + "]")
    argv = [*start, *usual[usual.index("--") + 1 :]]
    assert argv[0] == "python" and "ipykernel" in argv[argv.index("-m") + 1]
    assert subprocess.run([sys.executable, *start[1:-1], "--help"]).returncode == 0
