"""Reads what a cause's command asks of pip or conda, so that the right tool can be told."""

import re
from collections.abc import Sequence

from .package_commands import Request, Verb

PACKAGE_COMMAND = re.compile(
    r"(?:\{(?P<own>install|upgrade|undo)\}|\{python\} -m pip (?P<pip>\w+)"
    r"|conda (?P<conda>\w+)\[ --prefix \{prefix\}\])(?P<words>(?:(?! [&|;>]).)*)"
)
_VERBS: dict[str, Verb] = {
    "install": "install",
    "upgrade": "upgrade",
    "update": "upgrade",
    "uninstall": "uninstall",
    "remove": "uninstall",
    "--upgrade": "upgrade",
    "-U": "upgrade",
    "--force-reinstall": "reinstall",
}
_WITH_VALUE = (
    *("-c", "--channel", "--no-binary", "--only-binary", "-i", "--index-url", "--extra-index-url"),
    *("-f", "--find-links", "-r", "--requirement", "--constraint", "-e"),
)


def request_in(command: re.Match[str], words: Sequence[str]) -> Request | None:
    """`words` follow the verb. Return None for a command that changes nothing."""
    if (verb := _VERBS.get(command["own"] or command["pip"] or command["conda"])) is None:
        return None
    options, requirements = [], []
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("-") and word in _VERBS:
            verb = verb if verb == "reinstall" else _VERBS[word]
        elif word.startswith("-") or before in _WITH_VALUE:
            options += [word] * (word != "--no-cache-dir")
        else:
            requirements.append(word)
    if command["own"]:
        return Request(verb, tuple(requirements), None, tuple(options))
    return Request(verb, tuple(requirements), "pip" if command["pip"] else "conda", tuple(options))
