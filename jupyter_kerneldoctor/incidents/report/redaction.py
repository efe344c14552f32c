"""Replaces what is private in a text with marks that say what was there."""

import getpass
import os
import platform
import re
from collections.abc import Iterable, Iterator

from ...diagnosis.parsing.credentials import (
    REDACTED,
    credential_spans,
    credentials_in,
    credentials_in_environment,
)
from ...diagnosis.parsing.masking import COMMON_WORDS, KnownTexts, Mask, masked
from ...diagnosis.parsing.terminal_text import printable
from ...model import Incident

HOME, USER, HOST, EMAIL = "[home]", "[user]", "[host]", "[email]"
MAX_KNOWN_WORDS = 100  # of each kind

_SLASH = r"(?:\\{1,4}|/)"
_NAME_END = r"""\s/\\:;,'"`<>|()\[\]{}*?"""
_HOME_FOLDER = re.compile(
    rf"(?:\b[A-Za-z]:|/mnt/[a-z]|(?<![\w.])/[a-z]){_SLASH}(?i:Users|Documents and Settings){_SLASH}"
    # A name on Windows may hold spaces, but then only a slash or a quote shows where it ends.
    rf"""(?P<windows>[^{_NAME_END}]{{1,64}}(?:[ '][^{_NAME_END}]{{1,64}}){{1,3}}(?=[\\/"])"""
    rf"|[^{_NAME_END}]{{1,64}})"
    r"|(?:(?<![\w.\]-])|(?<=-[IL])|(?<=\\n))(?:/(?:var|usr|export|nfs|mnt|data|gpfs))?"
    rf"/(?:(?:home\d?|Users)/(?P<posix>[^{_NAME_END}]{{0,63}}[^{_NAME_END}.])|root(?![\w-]|\.\w))"
)
# As in /cluster/home/NAME. It may be any folder, so the name is not sought elsewhere.
_NESTED_HOME = re.compile(rf"\w/(?:home\d?|Users)/([^{_NAME_END}]{{0,63}}[^{_NAME_END}.])")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[A-Za-z][\w-]{0,62}\.){1,6}[A-Za-z]{2,24}\b")
_ADDRESS = re.compile(r"(?:://|@)(?!127\.|0\.0\.0\.0)(\d{1,3}(?:\.\d{1,3}){3})\b")
_HUB_USER = re.compile(r"(?::\d{2,5}|\.[a-z]{2,24}|\s)/user/([\w.@%-]{1,64})/")
_LONG_WORD = re.compile(r"""(?<![^\s"'=])[A-Za-z0-9+][\w+/-]{31,}={0,2}(?![^\s"',])""")


class Redactor:
    """A redactor knows the general forms, and the names and secrets that it is given."""

    def __init__(
        self,
        homes: Iterable[str] = (),
        users: Iterable[str] = (),
        hosts: Iterable[str] = (),
        secrets: Iterable[str] = (),
    ) -> None:
        folders = (home.rstrip("/\\") for home in homes)
        self._homes = _any_of((f for f in folders if len(f) > 3), r"(?<![\w.-])", r"(?![\w-])")
        self._secrets = KnownTexts(dict.fromkeys(secrets, REDACTED))
        self._names = [
            *((pattern, HOST) for pattern in _name_patterns(hosts, r"@|://|host(?:name)?[=:] ?")),
            *((pattern, USER) for pattern in _name_patterns(users, r"user(?:name)?[=:] ?|-of-")),
        ]

    @classmethod
    def for_incident(cls, incident: Incident, secrets: Iterable[str] = ()) -> "Redactor":
        """Learn names from this machine and from the incident, which may be another machine's."""
        runtime = incident.runtime
        places = [runtime.interpreter, runtime.prefix, runtime.cwd, *runtime.import_path]
        places += [frame.file for frame in incident.python_stack]
        home, host = os.path.expanduser("~"), platform.node()
        users = [_login(), os.environ.get("JUPYTERHUB_USER", "")]
        for text in (home, *filter(None, places), incident.output.stderr, incident.output.stdout):
            users += [m["windows"] or m["posix"] or "" for m in _HOME_FOLDER.finditer(text)]
        secrets = [*secrets, *credentials_in_environment(os.environ)]
        for output in (incident.output.stderr, incident.output.stdout):
            # What follows "password:" in a message is often a plain word.
            secrets += (each for each in credentials_in(printable(output)) if not each.isalpha())
        return cls(
            [home, os.path.realpath(home)],
            users,
            [host, host.partition(".")[0], os.environ.get("COMPUTERNAME", "")],
            secrets,
        )

    def __call__(self, text: str, strings: KnownTexts | None = None, is_code: bool = False) -> str:
        """`strings` are masked as well. Code keeps its line numbers."""
        # First, so that a colour code in the middle of a token does not hide it.
        text = printable(text)
        spans = [*credential_spans(text, is_code), *_random_words(text)]
        masks = [*(strings.masks(text) if strings else ()), *self._secrets.masks(text)]
        masks += [*(Mask(*span, REDACTED) for span in spans), *self._private_names(text)]
        return masked(text, masks, keep_lines=is_code)

    def _private_names(self, text: str) -> Iterator[Mask]:
        for pattern, mark in (
            (self._homes, HOME),
            (_EMAIL, EMAIL),
            (_ADDRESS, HOST),
            (_HUB_USER, USER),
            (_NESTED_HOME, USER),
            *self._names,
        ):
            for match in pattern.finditer(text):
                # What follows a URL's password is its host, and no mailbox.
                if mark != EMAIL or text[match.start() - 1 : match.start()] not in (":", "/"):
                    yield Mask(*match.span(1 if pattern.groups else 0), mark)
        for match in _HOME_FOLDER.finditer(text):
            yield Mask(*match.span(), HOME)


def _random_words(text: str) -> Iterator[tuple[int, int]]:
    """In a key, unlike a long name or a path, the kind of character keeps changing."""
    for match in _LONG_WORD.finditer(text):
        sample = match[0][:256]
        runs = re.findall(r"\d+|[A-Z]?[a-z]+|[A-Z]+", sample)
        breaks = len(re.findall(r"[_/.-]", sample))
        if (
            re.search(r"\d", sample)
            and len(runs) >= len(sample) / 3.6
            and breaks <= len(sample) / 10
        ):
            yield match.span()


def _name_patterns(names: Iterable[str], introduced_by: str) -> list[re.Pattern[str]]:
    names = [name for name in names if name and name != "localhost"]
    plain = [
        name for name in names if len(name) < 3 or name.isdigit() or name.lower() in COMMON_WORDS
    ]
    distinct = [name for name in names if name not in plain]
    return [
        _any_of(distinct, r"(?:(?<![^\W_])|(?<=\\n)|(?<=%2F))", r"(?![^\W_])", re.IGNORECASE),
        _any_of(plain, rf"(?:{introduced_by})['\"]?", r"(?![\w-])", re.IGNORECASE),
        _any_of(plain, r"(?<![\w.-])", r"(?=@\w)"),
    ]


def _any_of(words: Iterable[str], before: str, after: str, flags: int = 0) -> re.Pattern[str]:
    kept = sorted(list(dict.fromkeys(words))[:MAX_KNOWN_WORDS], key=len, reverse=True)
    return re.compile(f"{before}({'|'.join(map(re.escape, kept)) or '(?!)'}){after}", flags)


def _login() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):  # a container's user may have no name
        return ""
