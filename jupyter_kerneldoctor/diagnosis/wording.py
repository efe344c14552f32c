"""Fills templates: `{name}`, `{name|if unknown}` and `[ left out if {name} is unknown]`."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..model import Evidence, Fix
from .catalogue import Advice
from .facts import runs_python
from .package_commands import PackageCommands
from .package_templates import PACKAGE_COMMAND, request_in
from .shell import command_of, quote, runnable
from .toml_files import shared_fixes
from .undoing import undo_request

MAX_SUMMARY = 140  # where JupyterLab cuts a toast
# What a fix's `only` may name. Within a group, any one is enough.
AUDIENCES = (
    ("linux", "macos", "windows"),
    ("pip", "conda"),
    ("python",),
    ("watched", "pasted"),
    ("not-installed",),
)

_FIELD = re.compile(r"\{(\w+)(?:\|([^{}]*))?\}")
_PART = re.compile(r"\[([^\[\]{}]*\{[^\[\]]*)\]|" + _FIELD.pattern)
_ARGUMENT = re.compile(r"[\w/][\w .:/\\@+-]{0,240}", re.ASCII)
_PHRASE = re.compile(r"[a-z]+ ")
_TRUSTED = ("python", "prefix")
_NEVER_CUT = ("place", "called_from", "detail")  # A library's own message is the best clue.


class _Unknown(Exception):
    pass


def names(template: str) -> set[str]:
    return {field[1] for field in _FIELD.finditer(template)}


def has_stray_brace(template: str) -> bool:
    return any(brace in _FIELD.sub("", template) for brace in "{}")


def fill(
    template: str, values: Mapping[str, str], escape: Callable[[str], str] = str
) -> str | None:
    """Fill the template, or return None if it needs a name that is not known."""

    def filled(part: re.Match[str]) -> str:
        if part[1] is not None:
            return fill(part[1], values, escape) or ""
        if part[2] in values:
            return escape(values[part[2]])
        if part[3] is None:
            raise _Unknown
        return part[3]

    try:
        return _PART.sub(filled, template)
    except _Unknown:
        return None


def summary(templates: Sequence[str], values: Mapping[str, str]) -> str:
    """Return the first template that can be filled, with its longest details cut to fit a toast."""
    text = ""
    for width in (100, 80, 64, 50, 40, 30, 20):
        cut = {
            name: value if name in _NEVER_CUT else _shorten(name, value, width)
            for name, value in values.items()
        }
        text = next(filter(None, (fill(template, cut) for template in templates)), "")
        if len(text) <= MAX_SUMMARY:
            break
    return text.replace("….", "…")


def _shorten(name: str, value: str, width: int) -> str:
    value = value.rstrip(".") or value
    if len(value) <= width:
        return value
    # The end of a path is the part that people know. A hang's `program` is a phrase.
    if name == "file" or (name == "program" and not _PHRASE.match(value)):
        return "…" + value[1 - width :]
    words = value[:width].rpartition(" ")[0].rstrip(",")
    return (words if len(words) > width // 2 else value[: width - 1]) + "…"


def fixes(advice: Sequence[Advice], values: Mapping[str, str], evidence: Evidence) -> list[Fix]:
    arguments = {
        name: value
        for name, value in values.items()
        if name in _TRUSTED or _ARGUMENT.fullmatch(value)
    }
    writer, found = _CommandWriter(arguments, evidence), []
    for item in dict.fromkeys(advice):
        if (text := fill(item.text, values)) and _applies(item, evidence):
            command, note = writer.write(item.command or "")
            risk = fill(item.risk or "", values) or None
            found.append(Fix(f"{text} {note}".strip(), command, risk))
    # Only the environment of a watched kernel has been looked at.
    if not evidence.runtime.prefix and any("-m pip " in (fix.command or "") for fix in found):
        found.append(Fix(shared_fixes()["without-pip"]["text"]))
    return list(dict.fromkeys(found))


class _CommandWriter:
    """Fills commands, and has each part that is about packages written for their own tool."""

    def __init__(self, arguments: Mapping[str, str], evidence: Evidence) -> None:
        self._arguments, self._evidence = arguments, evidence
        runtime = evidence.runtime
        runtime = replace(runtime, interpreter=arguments.get("python", runtime.interpreter))
        self._commands = PackageCommands(runtime, evidence.packages)
        self._notes: list[str] = []

    def write(self, template: str) -> tuple[str | None, str]:
        """Return the command, and a note on the environment the first time that one is due."""
        told, parts, at = len(self._notes), [], 0
        for part in PACKAGE_COMMAND.finditer(template):
            parts += [self._plain(template[at : part.start()]), self._of_packages(part)]
            at = part.end()
        parts.append(self._plain(template[at:]))
        if None in parts:
            del self._notes[told:]
            return None, ""
        return runnable("".join(filter(None, parts))) or None, " ".join(self._notes[told:])

    def _plain(self, template: str) -> str | None:
        return fill(template, self._arguments, lambda word: quote(word, self._evidence.runtime.os))

    def _of_packages(self, part: re.Match[str]) -> str | None:
        try:
            words = shlex.split(_required(fill(part["words"], self._arguments, shlex.quote)))
        except (ValueError, _Unknown):
            return None
        request, commands = request_in(part, words), self._commands
        if part["own"] == "undo":
            request = undo_request(each for each in self._evidence.changes if each.is_involved)
        if request is None:  # It only looks.
            start = commands.pip(part["pip"]) if part["pip"] else commands.conda(part["conda"])
            return command_of([*start, *words], self._evidence.runtime.os)
        command = commands.command(request)
        if command and (note := commands.note(request)) and note not in self._notes:
            self._notes.append(note)
        return command


def _required(text: str | None) -> str:
    if text is None:
        raise _Unknown
    return text


def _applies(advice: Advice, evidence: Evidence) -> bool:
    """What is not known rules nothing out, so a pasted log gets every variant."""
    runtime, is_watched = evidence.runtime, evidence.incident_id is not None
    language = "python" if runs_python(runtime) else "other"
    facts = (
        runtime.os,
        runtime.installer,
        language,
        "watched" if is_watched else "pasted",
        "installed" if is_watched or evidence.on_our_server else "not-installed",
    )
    for known, choices in zip(facts, AUDIENCES, strict=True):
        wanted = [word for word in advice.only if word in choices]
        if known and wanted and known not in wanted:
            return False
    return language != "other" or "{python}" not in (advice.command or "")
