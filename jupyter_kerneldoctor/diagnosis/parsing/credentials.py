"""Finds credentials in output by pattern.

Every pattern is bounded or starts at the edge of a word, so the time is linear in the text."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

REDACTED = "[redacted]"
Span = tuple[int, int]

_KEY_LABEL = r"[A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)?-----"
# What group 1 matches, or else the whole match, is secret whatever it is called.
_SHAPES = (
    rf"(?s)-----BEGIN {_KEY_LABEL}(?:(?:(?!-----).){{0,16384}}-----END {_KEY_LABEL}"
    r"|(?:(?:\s|\\n){1,16}[A-Za-z0-9+/=]{16,})*)",
    # Output is kept from the end, so a key may have lost its first line.
    r"(?<![A-Za-z0-9+/=])(?:[A-Za-z0-9+/=]{1,80}(?:\r?\n|\\n)){1,128}" rf"-----END {_KEY_LABEL}",
    r"(?<![\w-])(?:gh[pousr]_|github_pat_|glpat-|hf_|[sr]k_(?:live|test)_|sk-|xox[a-z]-|xapp-"
    r"|pypi-|npm_|dapi|gsk_|xai-|r8_|shpat_|dop_v1_|hvs\.|ya29\.|SG\.|AIza)"
    r"(?=[\w.-]{0,64}[A-Z0-9])[\w-][\w.-]{14,}[\w-]",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{4,}(?:\.[\w-]*)?",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)",
    r"/t/(\w{2}-[\w-]{30,})/",
)
_URL_LOGIN = re.compile(
    r"""://(?!\[)([^\s/:'"]{0,128}:(?!\d{1,5}[/?])[^\s"]{1,2048}|[^\s/:@'"]{1,2048})@"""
)
# Group 1 stands where a URL, a header or a command has a credential.
_PLACES = (
    r"""://[^\s/:@'"\[]{0,128}:(?!\d{1,5}(?!\w))([^\s/@"]{1,2048})\Z""",  # cut off by the crash
    r"(?i)\bbearer +(?!tokens?\b|auth)([\w.~+/=-]{8,})",
    r"""(?i)\b(?:authorization|cookie)["']?\]? ?[:=] ?(?:[bf]?["'])?([^\n"']{4,})""",
    r"""\bcurl\b[^\n]{0,256}? (?:-u|--user) ?["']?([^\s"':]{1,128}:[^\s"']+)""",
    # Oracle's user/password@service, and Go's user:password@tcp(host).
    r"""(?:thin:|sqlplus (?:-\w )?["']?|connect\(f?["'])\w{1,64}/([^\s"'@]{1,128})""",
    r"""\w:([^\s"':]{1,128})@tcp\(""",
    r"(?im)\bpass(?:word|phrase) (?:for|of|to) [^\n:]{1,64}: ([^\s\"']{4,128})$",
    r"""\bauth=\(["'][^"'\n]{0,128}["'], ?["']([^"'\n]{1,256})""",
    r"/bot\d{5,16}:([\w-]+)",
    r"""(?i)[?&](?:key|appid|code|(?:x-\w{1,8}-)?signature)=([^\s"'&]{8,2048})""",
)
_PATTERNS = [*map(re.compile, (*_SHAPES, *_PLACES)), _URL_LOGIN]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_NAME = re.compile(
    r"(?:pass_?(?:w(?:or)?d|phrase|code)|secret|credential)s?(?:_|$)|token$"
    r"|(?:^|_)(?:pass|pwd?|auth|pat|sig)$"
    r"|(?:api|access|private|account|licen[cs]e|auth|encryption|signing|master)_?key(?:_|$)"
)
_CAPITAL_NAME = re.compile(r".+_KEY$|(?:^|_)(?:TOKEN|PASS)_")
_NOT_THE_SECRET = re.compile(
    r"(?:^|_)(?:file|path|dir|name|length|size|error|type|mode|url|uri|prompt|policy)$"
)
_EVERYDAY_NAMES = ("pass", "token", "auth", "sig", "pat")  # as in "unexpected token: end"
_NAME = re.compile(
    r"(?<![\w-])(?:"
    r"(?:%(?:set_)?env +|--)(?P<option>[\w-]{1,80}) +(?![=-])"
    r"""|(?<=\(["'])(?P<key>[\w.-]{1,80})["'], ?(?=["'])"""
    r"|<(?P<tag>[\w:-]{2,80})>(?=[^<\n]{1,256}</)"
    r"""|(?P<name>[\w-]{1,80})\\?["']?\]?(?: *: *(?:str|bytes))?"""
    r" {0,32}(?P<sign>=>|=(?!=)|:(?!:)) {0,32}"
    r")"
)
_VALUE = re.compile(
    r"(?:\(\s{0,32})?[rbfuRBFU]{0,2}(?:"
    r'"""(.{0,4096}?)"""'
    r"|'''(.{0,4096}?)'''"
    r'|"((?:[^"\\\n]|\\.)*)'
    r"|'((?:[^'\\\n]|\\.)*)"
    r'|\\"([^"\\\n]*)'
    r""")|(?P<bare>[^\s"',;&<]*[^\s"',;&<)\]}])""",
    re.DOTALL,
)
_NO_VALUE = re.compile(
    r"[A-Za-z_][\w.:]*[(\[]|[(\[{]|\$[({A-Z]|[\d.]{1,3}\W*$"
    r"|(?i:none|true|false|null|str|bytes|not)(?![\w-])"
)
_MARK = re.compile(r"(?:\[(?:redacted|string \d+)\]|\W)*")


def credential_spans(text: str, is_code: bool = False) -> Iterator[Span]:
    """In code, a value without quotes is a variable. The spans may overlap, and have no order."""
    spans = [
        match.span(match.lastindex or 0)
        for pattern in _PATTERNS
        if "-----END" not in pattern.pattern or "PRIVATE KEY" in text
        for match in pattern.finditer(text)
    ]
    for start, end in (*spans, *_named_values(text, is_code)):
        if not _MARK.fullmatch(text, start, end):
            yield start, end


def credentials_in(text: str, is_code: bool = False) -> Iterator[str]:
    for start, end in credential_spans(text, is_code):
        value = text[start:end]
        # Of `user:password` or `Basic token`, the last part may be seen alone.
        yield from (value, unquote(value.partition(":")[2]), *value.split(" ", 1)[1:])


def credentials_in_environment(env: Mapping[str, str]) -> Iterator[str]:
    for name, value in env.items():
        if _names_a_secret(name) and name != "PWD":
            yield value
        yield from credentials_in(value)


def _names_a_secret(name: str) -> bool:
    words = "_".join(_WORD.findall(name)).lower()
    is_telling = _SECRET_NAME.search(words) or _CAPITAL_NAME.search(name)
    return bool(is_telling) and not _NOT_THE_SECRET.search(words)


def _named_values(text: str, is_code: bool) -> Iterator[Span]:
    done = 0
    for match in _NAME.finditer(text):
        name = match["option"] or match["key"] or match["tag"] or match["name"]
        if match.start() < done or not _names_a_secret(name):
            continue
        found = _VALUE.match(text, match.end(), match.end() + 8192)
        if not (found and found.lastindex):
            continue
        if bare := found["bare"]:
            is_sentence = match["sign"] == ":" and name.lower() in _EVERYDAY_NAMES
            is_word = len(bare) < 8 or bare.isalpha()
            is_folder = name == "PWD" and bare.startswith("/")
            is_variable = is_code and match["name"]
            if is_variable or (is_sentence and is_word) or is_folder or _NO_VALUE.match(bare[:200]):
                continue
        done = found.end()
        yield found.span(found.lastindex)
