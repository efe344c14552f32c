"""Splits command lines into the short names that people know them by, and their arguments.

An argument may hold a password, so a word is a name only where it stands in a program's place."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence

A_PYTHON_WORKER = "a Python worker"  # in place of a command that names no program
_A_COMMAND = "command"  # in place of a program that cannot be told from the arguments
_LONGEST_LINE, _LONGEST_NAME = 1000, 40
_MOST_SHELLS = 4  # inside one another

_NAME = re.compile(r"[\w.+-]+")
_SCRIPT = re.compile(r"[^\s=]+\.(?:py|sh|R|jl|js|pl|rb)")
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*\w?(?:\.exe)?")
_SHELL = re.compile(r"(?:ba|da|z|k)?sh")
_INTERPRETER = re.compile(rf"{_PYTHON.pattern}|{_SHELL.pattern}|Rscript|julia|node|perl|ruby")
_LAUNCHERS = ("env", "exec", "nice", "nohup", "time", "timeout")
# These take options of their own, and then a script or a Python.
_RUNNERS = re.compile(
    r"uv|conda|poetry|pixi|torchrun|accelerate|deepspeed|mpirun|mpiexec|srun|sudo|xvfb-run"
)
_BUILT_IN = ("cd", "export", "source", "echo", "printf", "set")
_BEFORE_PROGRAM = re.compile(r"\w+=.*|-.*|[\d.]+[smhd]?|KILL", re.DOTALL)
_POOL_WORKER = re.compile(r"--multiprocessing-fork|multiprocess(?:ing)?\.forkserver|loky\.backend")


def command_line(words: Sequence[str]) -> str:
    return shlex.join(words)[:_LONGEST_LINE]


def runs_python(words: Sequence[str]) -> bool:
    return any(_PYTHON.fullmatch(os.path.basename(word)) for word in words[:1])


def mentions_python(line: str) -> bool:
    return any(runs_python([word]) for word in _words(line))


def program_in(line: str) -> str | None:
    """Return the script, module or program, or None for a pool's worker, which runs cell code."""
    command = without_arguments(line)
    return command and command.split()[-1]


def without_arguments(line: str) -> str | None:
    """Return the program, after its interpreter if it has one: `python train.py`."""
    if not line or _POOL_WORKER.search(line):
        return None
    programs = [[os.path.basename(word) for word in each] for each in _programs(line)]
    named = [each for each in programs if all(map(_NAME.fullmatch, each))]
    scripts = [each for each in named if each[1:] or _SCRIPT.fullmatch(each[0])]
    others = sorted(named, key=lambda each: each[0] in _BUILT_IN)
    return " ".join(word[:_LONGEST_NAME] for word in [*scripts, *others, [_A_COMMAND]][0])


def arguments_in(line: str) -> set[str]:
    """Return each argument that is no option, and the X in `--name=X`, `user:X` and `-pX`."""
    words = set(_words(line))
    # An argument may be a line for a shell or a connection string, or the line may be cut.
    words |= {part for word in words if " " in word for part in _words(word)}
    words |= {word.strip("'\"") for word in line.split()}
    values = {word.partition(sign)[2] for word in words for sign in "=:,%"}
    values |= {word[2:] for word in words if re.match(r"-\w", word)}
    values |= {word for word in words if not re.fullmatch(r"--?[a-z][a-z-]*", word)}
    return values - {word for program in _programs(line) for word in program}


def _words(line: str) -> list[str]:
    """A word whose quotes are never closed, as in a line that was cut, is left out."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    with contextlib.suppress(ValueError):
        words.extend(lexer)
    return words


def _programs(line: str, depth: int = 0) -> Iterator[list[str]]:
    commands: list[list[str]] = [[]]
    for word in _words(line):
        if word.startswith("<<"):  # The lines that follow are data.
            break
        if re.fullmatch(r"[;|&(\n]+", word):
            commands.append([])
        else:
            commands[-1].append(word)
    for words in filter(None, map(_from_the_program, commands)):
        name = os.path.basename(words[0])
        if _SHELL.fullmatch(name) and words[2:] and re.fullmatch(r"-\w*c", words[1]):
            yield from _programs(words[2], depth + 1) if depth < _MOST_SHELLS else ()
        else:
            yield [words[0], *(_script(words[1:]) if _INTERPRETER.fullmatch(name) else ())]


def _from_the_program(words: list[str]) -> list[str]:
    for at, word in enumerate(words):
        if _RUNNERS.fullmatch(os.path.basename(word)):
            runs = (i for i in range(at, len(words)) if _is_runnable(words[i]))
            return words[next(runs, at) :]
        if not (os.path.basename(word) in _LAUNCHERS or _BEFORE_PROGRAM.fullmatch(word)):
            return words[at:]
    return []


def _is_runnable(word: str) -> bool:
    return runs_python([word]) or bool(_SCRIPT.fullmatch(word))


def _script(words: list[str]) -> list[str]:
    """Return the script or module, if there is one, from the words after an interpreter."""
    for at, (before, word) in enumerate(zip(["", *words], words, strict=False)):
        if word in ("-c", "-e", "-"):
            break
        if word == "-m":
            return words[at : at + 2]
        if not (word.startswith("-") or before in ("-X", "-W")):
            return [word] if _SCRIPT.fullmatch(word) else []
    return []
