import json

import pytest

from jupyter_kerneldoctor.diagnosis.logs import explaining
from jupyter_kerneldoctor.diagnosis.logs.blocks import BLOCK
from jupyter_kerneldoctor.diagnosis.logs.sifting import sift

from .samples import BAD_ALLOC, OPENMP, RESTARTING, blocks, categories, restart, server

FILLER = "\n".join(f"step {n}: loss 0.{n}, all is well here" for n in range(25_000))


def sifted(*parts, keywords):
    return sift(blocks(*parts), keywords, ends=1, middle=100_000).decode()


def test_a_cause_far_from_both_ends_is_kept():
    assert categories(FILLER, BAD_ALLOC, FILLER, restart("10:00:00")) == ["out-of-memory"]


def test_deaths_far_from_both_ends_stay_apart():
    deaths = [OPENMP, restart("09:00:00"), FILLER, BAD_ALLOC, FILLER, restart("10:00:00")]
    log = [FILLER, *deaths, FILLER, restart("11:00:00"), FILLER]
    expected = ["unknown", "out-of-memory", "runtime-conflict"]
    assert categories(*log) == expected
    assert categories(*"\n".join(log).split("\n")[::-1]) == expected


@pytest.mark.parametrize(
    "form",
    [
        lambda text: text.replace("\n", " "),
        lambda text: json.dumps(text),
        lambda text: json.dumps(text.split("\n")),
        lambda text: json.dumps([{"msg": line} for line in text.split("\n")]),
        lambda text: "\n".join(
            f"|1:00|INFO|{x}|" for x in text.replace("_", r"\_").split("\n")[::-1]
        ),
    ],
    ids=["one line", "json string", "json strings", "json records", "markdown"],
)
def test_a_cause_in_the_middle_is_found_in_any_form(form):
    assert categories(form(f"{FILLER}\n{BAD_ALLOC}\n{FILLER}\n{RESTARTING}")) == ["out-of-memory"]


def test_a_flood_of_lines_with_a_keyword_does_not_push_out_a_rare_one():
    flood = "\n".join(f"error in {n:x}" for n in range(100_000))
    kept = sifted(flood, "disk is gone", flood, keywords=["error", "is gone"])
    assert "\ndisk is gone\n" in kept
    assert len(kept) < 4 * BLOCK


def test_a_repeated_line_does_not_push_out_another_with_its_keyword():
    flood = "\n".join(f"error: retry {n}" for n in range(50_000))
    assert "\nerror: no disk\n" in sifted(flood, "error: no disk", flood, keywords=["error"])


@pytest.mark.parametrize("shift", [0, 3, 6])
def test_a_keyword_across_the_end_of_a_block_is_found(shift):
    line = "." * (4 * BLOCK - shift) + "needle!" + "." * 4 * BLOCK
    assert "needle!" in sifted(line, keywords=["needle!"])


def test_the_engine_gets_a_bounded_text(monkeypatch):
    sizes, diagnose = [], explaining.diagnose

    def measuring(evidence, catalogue):
        sizes.append(len(evidence.log.encode()))
        return diagnose(evidence, catalogue)

    monkeypatch.setattr(explaining, "diagnose", measuring)
    categories(FILLER, server("10:00:00", "é" * 400_000))
    assert 0 < max(sizes) <= explaining.MAX_EVIDENCE
