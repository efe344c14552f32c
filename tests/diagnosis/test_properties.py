"""Seeded, so that a failure repeats."""

import random
import re
from dataclasses import replace

import pytest

from jupyter_kerneldoctor.diagnosis.engine import diagnose, diagnose_error
from jupyter_kerneldoctor.diagnosis.patterns import Pattern
from jupyter_kerneldoctor.diagnosis.regex_syntax import PatternError
from jupyter_kerneldoctor.model import Evidence, Exit

from .examples import CATALOGUE, NOISE, evidence_of

EXAMPLES = [example for cause in CATALOGUE.causes for example in cause.examples]
CHATTER = [
    *(noise["example"] for noise in NOISE),
    "Epoch 3/10 - loss: 0.31 - val_error: 0.12",
    " 45%|████▌     | 45/100 [00:03<00:04, 13.2it/s]",
    "[I 10:00:00.000 ServerApp] Saving file at /a.ipynb",
    "[W 10:00:00.000 ServerApp] WebSocket ping timeout after 90000 ms.",
    "0.00s - Debugger warning: It seems that frozen modules are being used",
    "",
]
ODD = [
    "\0",
    "\r",
    "\n",
    "\x1b[",
    "\ud800",
    "İ",
    "\u202e",
    "{place}",
    "[",
    "\\",
    "9" * 400,
    "'",
    " ",
]


@pytest.mark.parametrize("seed", range(4))
def test_no_text_makes_the_engine_raise(seed):
    rng = random.Random(seed)
    keywords = CATALOGUE.keywords()

    def text():
        parts = []
        for _ in range(rng.randrange(8)):
            part = rng.choice(rng.choice((EXAMPLES, keywords, ODD, CHATTER)))
            at = rng.randrange(len(part) + 1)
            parts.append((part[:at] + rng.choice(ODD) + part[at:]) * rng.choice((1, 1, 1, 30)))
        return "".join(parts)

    for _ in range(150):
        code = rng.choice((None, 0, -1, -11, 137, 2**32 - 1, 10**30, rng.randrange(-300, 300)))
        exit = Exit(code, rng.choice((None, None, "SIGSEGV", "SIGKILL", "SIGRTMIN+3")))
        phase = rng.choice(("executing", "idle", "startup", "unknown"))
        evidence = Evidence(text(), text(), text(), text(), exit, phase)
        for found in filter(None, (f(evidence, CATALOGUE) for f in (diagnose, diagnose_error))):
            shown = [found.summary, found.explanation, *(clue.text for clue in found.evidence)]
            assert all(shown) and not re.search("[\0-\x08\n-\x1f\ud800\u202e]", "".join(shown))


@pytest.mark.parametrize("seed", range(3))
def test_noise_lines_never_change_a_verdict(seed):
    rng = random.Random(seed)
    # Whether a text is harmless is a question about every line of it.
    for example in (each for each in EXAMPLES if "nothing-fatal" not in each):
        clean = evidence_of(example)
        source = "log" if clean.phase == "unknown" else "stderr"
        lines = getattr(clean, source).split("\n")
        for line in rng.choices(CHATTER, k=25):
            lines.insert(rng.randrange(len(lines) + 1), line)
        noisy = replace(clean, **{source: "\n".join(lines)})
        before, after = diagnose(clean, CATALOGUE), diagnose(noisy, CATALOGUE)
        # With no known message, the last line is shown as a lead, whatever it is.
        assert replace(after, evidence=()) == replace(before, evidence=()), example


def test_every_match_of_a_pattern_contains_one_of_its_keywords():
    rng = random.Random(0)
    forms = {
        "abcd": ["abcd"],
        "ef?": ["e", "ef"],
        r"\.": ["."],
        r"\d+": ["7", "42"],
        "(?:ghij|kl|)": ["ghij", "kl", ""],
        "(?:mnop|qrst)?": ["mnop", ""],
        r"(?P<x>uv\w|wx(?:y|z)z)": ["uv1", "wxyz"],
        "(?!nope)": [""],
        "[(|]": ["(", "|"],
        "z{0,2}": ["", "zz"],
        ".*": ["", " gap "],
    }
    checked = 0
    for _ in range(2000):
        parts = rng.sample(list(forms), rng.randrange(1, 6))
        try:
            pattern = Pattern("".join(parts))
        except PatternError:
            continue
        text = "".join(rng.choice(forms[part]) for part in parts)
        assert any(keyword in text.encode() for keyword in pattern.keywords), (parts, text)
        checked += 1
    assert checked > 300
