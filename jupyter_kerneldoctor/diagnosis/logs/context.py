"""Reads what a log shows of the machine, the interpreter and the Python stack."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ...model import Cell, PythonFrame, Runtime
from ..parsing.dumps import last_dump
from ..python_frames import CELL_FILE

_System = Literal["linux", "macos", "windows"]

# Wheels name their build machine's folders in messages, so only telling signs count.
_SYSTEMS: dict[_System, re.Pattern[str]] = {
    "windows": re.compile(r"\b[A-Za-z]:\\|\\site-packages\\|\.(?:dll|pyd|exe)\b|Windows fatal"),
    "macos": re.compile(r"/Users/|/Library/|/opt/homebrew/|\.dylib\b|darwin|libc\+\+abi|trap: \d"),
    "linux": re.compile(r"/home/|/dist-packages/|-linux-|\.so\.\d|\(core dumped\)"),
}
# The path goes into suggested commands, so it holds nothing that a shell acts on.
_PYTHON = (
    r"(?P<path>(?:[A-Za-z]:\\|~?/|~\\)(?:[\w.@+\\/-]| (?![-/~]|[A-Za-z]:)){0,240}?"
    r"(?<=[\\/])python[\d.]{0,5}(?:\.exe)?)"
)
_INTERPRETER = [
    re.compile(pattern)
    for pattern in (
        rf"^{_PYTHON}: No module named",
        rf"Process Execution: (?:> )?\"?{_PYTHON}\"? -m ipykernel",
        rf"Starting kernel: \['{_PYTHON}', ",
        rf"Python Path: {_PYTHON}[,)]",
    )
]
_HOME = re.compile(r", Home = ((?:[A-Za-z]:\\|/)[\w.@+ \\/-]{1,200})$", re.MULTILINE)
_PROMPT = re.compile(r"(?:>>>|In \[\d{1,5}\] ?:) (\S.{0,300})")
_COLAB = ("-packages/google/colab/", "colab_kernel_launcher", "local directory: /content")
_SESSION_LINES = 200


def system_of(text: str) -> _System | None:
    counts = {name: len(pattern.findall(text)) for name, pattern in _SYSTEMS.items()}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] > 2 * (sum(counts.values()) - counts[best]) else None


def home_of(text: str) -> str | None:
    """VS Code writes the home folder as ~, and spells it out once, in its heading."""
    return match[1] if (match := _HOME.search(text)) else None


def runtime_of(lines: Sequence[str], os: _System | None, home: str | None) -> Runtime:
    if any(mark in line for line in lines for mark in _COLAB):
        return Runtime(os="linux", installer="pip", restriction="colab")
    for line in reversed(lines):
        if "python" not in line:
            continue
        for pattern in _INTERPRETER:
            # A ~ would not survive quoting in a command.
            if (match := pattern.search(line)) and (home or match["path"][0] != "~"):
                path = match["path"].replace("\\\\", "\\").replace("~", home or "")
                conda = re.search(r"conda|miniforge|mamba", path, re.IGNORECASE)
                return Runtime(
                    os=os, language="python", interpreter=path, installer="conda" if conda else None
                )
    return Runtime(os=os)


def typed_code(lines: Sequence[str]) -> Cell | None:
    """A pasted session shows its code after prompts, and the last of it was running."""
    typed = [match[1] for line in lines[-_SESSION_LINES:] if (match := _PROMPT.match(line))]
    return Cell(source="\n".join(typed), line=len(typed)) if typed else None


def python_stack_of(text: str) -> tuple[PythonFrame, ...]:
    """Return the dying thread's frames from the last of faulthandler's dumps."""
    return tuple(
        replace(frame, file="<cell>") if CELL_FILE.search(frame.file) else frame
        for frame in last_dump(text).frames
    )
