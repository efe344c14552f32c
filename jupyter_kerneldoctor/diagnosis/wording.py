"""Fills templates: `{name}`, `{name|if unknown}` and `[ left out if {name} is unknown]`."""

import re
from collections.abc import Callable, Mapping, Sequence

from ..model import Evidence, Fix, Runtime
from .catalogue import Advice
from .facts import runs_python
from .shell import quote, runnable
from .toml_files import shared_fixes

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
_TRUSTED = ("python", "prefix")
_NEVER_CUT = ("place", "called_from", "detail")  # A library's own message is the best clue.
_PIP = re.compile(r"\{python\} -m pip (\w+)")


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

    def replace(part: re.Match[str]) -> str:
        if part[1] is not None:
            return fill(part[1], values, escape) or ""
        if part[2] in values:
            return escape(values[part[2]])
        if part[3] is None:
            raise _Unknown
        return part[3]

    try:
        return _PART.sub(replace, template)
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
    # The end of a path is the part that people know.
    return "…" + value[1 - width :] if name in ("file", "program") else value[: width - 1] + "…"


def fixes(advice: Sequence[Advice], values: Mapping[str, str], evidence: Evidence) -> list[Fix]:
    runtime = evidence.runtime
    arguments = {
        name: value
        for name, value in values.items()
        if name in _TRUSTED or _ARGUMENT.fullmatch(value)
    }
    found = []
    for item in advice:
        text = fill(item.text, values)
        if text and _applies(item, evidence):
            template = _with_installer(item.command or "", runtime)
            command = fill(template, arguments, lambda word: quote(word, runtime.os))
            found.append(
                Fix(text, runnable(command or "") or None, fill(item.risk or "", values) or None)
            )
    # Only the environment of a watched kernel has been looked at.
    if not runtime.prefix and any("-m pip " in (fix.command or "") for fix in found):
        found.append(Fix(shared_fixes()["without-pip"]["text"]))
    return list(dict.fromkeys(found))


def _with_installer(command: str, runtime: Runtime) -> str:
    """`{install}` and `{upgrade}` stand for the words of the environment's own tool."""
    install, upgrade = "{python} -m pip install", "{python} -m pip install --upgrade"
    if runtime.installer == "conda":
        install, upgrade = "conda install[ --prefix {prefix}]", "conda update[ --prefix {prefix}]"
    command = command.replace("{install}", install).replace("{upgrade}", upgrade)
    return _PIP.sub(r"uv pip \1 --python {python}", command) if runtime.needs_uv else command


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
