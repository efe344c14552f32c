"""Turns IPython's syntax into plain Python, line for line, so that line numbers still hold.

IPython may not be installed beside the server, so its own transformer cannot be used."""

import re

# These only measure or watch the code that they are given.
_WRAPPERS = {"time", "prun", "capture", "debug", "memit", "lprun", "mprun", "snakeviz"}
_OPTION = re.compile(r"(?:-[lsTDfmu] *\S+|-[ri] *\d+|--?[A-Za-z][\w-]*) +")
_ESCAPE = re.compile(
    r"(?P<indent>[ \t]*)(?P<target>[\w.,*()\[\]'\" ]{1,200}=[ \t]*)?"
    r"(?:(?P<bang>!!?)(?!=)|%(?P<magic>[A-Za-z_][\w.]*))(?P<rest>.*)",
    re.DOTALL,
)
_HELP = re.compile(r"([ \t]*)(?:\?{1,2}[%\w.*]*|[%\w.*\[\]]+\?{1,2})[ \t]*")
_CELL_MAGIC = re.compile(r"%%([\w!]+)(.*)")
_AUTOMAGIC = re.compile(
    r"(?:cd|run|time|timeit|env|pip|conda|mamba|uv|matplotlib|load_ext|ls|cat|cp|mv|rm|mkdir)"
    r" +(?!(?:if|in|is|and|or|not)\b)(?:[\w~'\"$]|[-./]+\w|\.\.)"
)
_PROMPT = re.compile(r"(?:>>>|In \[\d+\]:)(?: |$)")
_ANY_PROMPT = re.compile(r"^(?:>>>|\.\.\.|In \[\d+\]:| *\.{3,}:)(?: |$)")
_TOKEN = re.compile(r"""\\.|\\$|'''|\"\"\"|['"#()\[\]{}]""")
MAX_NESTING = 8


def plain_python(source: str) -> str:
    lines = re.split(r"\r\n|\r|\n", source)
    return "\n".join(_cell(lines, MAX_NESTING))


def _cell(lines: list[str], depth: int) -> list[str]:
    start = next((index for index, line in enumerate(lines) if line.strip()), None)
    if start is None:
        return lines
    blank, lines = lines[:start], lines[start:]
    indent = lines[0][: len(lines[0]) - len(lines[0].lstrip(" \t"))]
    lines = [line.removeprefix(indent) for line in lines]
    if _PROMPT.match(lines[0]):
        lines = [_ANY_PROMPT.sub("", line) for line in lines]
    if magic := _CELL_MAGIC.fullmatch(lines[0]):
        if magic[1] in _WRAPPERS and depth:
            return [*blank, f"# {lines[0]}", *_cell(lines[1:], depth - 1)]
        body = _statements(lines[1:]) if magic[1] == "timeit" else lines[1:]
        return [*blank, *_cell_magic(magic[1], magic[2].strip(), body)]
    if _AUTOMAGIC.match(lines[0]) and not "".join(lines[1:]).strip():
        lines[0] = "%" + lines[0]
    return [*blank, *_statements(lines)]


def _cell_magic(name: str, arguments: str, body: list[str]) -> list[str]:
    text = "\n".join(body).rstrip("\n").replace("\\", "\\\\").replace('"""', r"\"\"\"")
    call = f'get_ipython().run_cell_magic({name!r}, {arguments!r}, """\\\n{text}\n""")'
    return call.split("\n")


def _statements(lines: list[str]) -> list[str]:
    result = []
    scanner = _Scanner()
    remaining = iter(lines)
    for line in remaining:
        if scanner.at_start and _escape_in(line):
            parts = [line]
            while parts[-1].endswith("\\") and (more := next(remaining, None)) is not None:
                parts[-1:] = [parts[-1][:-1], more]
            result += [_line(" ".join(parts), MAX_NESTING), *[""] * (len(parts) - 1)]
        elif scanner.at_start and (asked := _HELP.fullmatch(line)):
            result.append(f"{asked[1]}pass  # {line.strip()}")
        else:
            scanner.feed(line)
            result.append(line)
    return result


def _line(line: str, depth: int) -> str:
    escape = _escape_in(line)
    if not escape or not depth:
        return line
    target = escape["target"] or ""
    head, name, rest = escape["indent"] + target, escape["magic"], escape["rest"].strip()
    if escape["bang"]:
        method = "getoutput" if target or escape["bang"] == "!!" else "system"
        return f"{head}get_ipython().{method}({rest!r})"
    if name not in _WRAPPERS:
        return f"{head}get_ipython().run_line_magic({name!r}, {rest!r})"
    start = 0
    while option := _OPTION.match(rest, start):
        start = option.end()
    return f"{head}{_line(rest[start:], depth - 1) or 'None'}  # %{name}"


def _escape_in(line: str) -> re.Match[str] | None:
    escape = _ESCAPE.match(line)
    # `print("a=%s" % a)` only looks like an assignment from a magic.
    scanner = _Scanner()
    scanner.feed(((escape and escape["target"]) or "") + "\\")
    return None if scanner.quote or scanner.depth else escape


class _Scanner:
    """Follows strings, brackets and backslashes, to know where a statement may start."""

    def __init__(self) -> None:
        self.quote = ""
        self.depth = 0
        self.continued = False

    @property
    def at_start(self) -> bool:
        return not (self.quote or self.depth or self.continued)

    def feed(self, line: str) -> None:
        self.continued = False
        position = 0
        while match := _TOKEN.search(line, position):
            token, position = match[0], match.end()
            if token[0] == "\\":
                self.continued = token == "\\"
            elif self.quote:
                if token.startswith(self.quote):
                    position, self.quote = match.start() + len(self.quote), ""
            elif token == "#":
                break
            elif token[0] in "'\"":
                self.quote = token
            else:
                self.depth = max(0, self.depth + (1 if token in "([{" else -1))
        if len(self.quote) == 1 and not self.continued:
            self.quote = ""
