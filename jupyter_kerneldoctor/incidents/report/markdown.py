"""Writes an incident as a bug report in Markdown, fit to paste into a public issue tracker."""

import re
from collections.abc import Callable, Iterator, Sequence

from ... import units
from ...diagnosis.facts import describe_argument
from ...diagnosis.parsing.credentials import REDACTED
from ...diagnosis.parsing.terminal_text import one_line, without_raw_bytes
from ...diagnosis.undoing import one_described
from ...model import Incident
from ...version import __version__
from .privacy import Privacy
from .redaction import EMAIL, HOME, HOST, USER
from .source import COMMENT
from .text import cell_name

# Together these keep a report under the 65,536 characters that GitHub accepts.
MAX_LINE = 400
MAX_SENTENCE = 1200
MAX_BLOCK = 6000
MAX_BLOCK_LINES = 60
MAX_ITEMS = 8

_CODE_SPAN = re.compile(r"(`[^`<\]]{1,200}`)(?!`)")
_MARKUP = re.compile(r"[\\`*~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|^[#>+=|-]")
_MENTION = re.compile(r"(?<![\w\]])([@#])(?=\w)")
_OS_NAMES = {"linux": "Linux", "macos": "macOS", "windows": "Windows"}
_NOT_SHOWN = "This code is left out, because its strings could not be told from the rest of it."
_PHASES = {"executing": "running a cell", "startup": "starting", "idle": "idle"}


def bug_report(incident: Incident, keep_strings: bool = False) -> str:
    return "\n\n".join(_Report(incident, keep_strings).paragraphs()) + "\n"


class _Report:
    def __init__(self, incident: Incident, keep_strings: bool) -> None:
        self.incident, self.keep_strings = incident, keep_strings
        self.redact = Privacy(incident, keep_strings)

    def paragraphs(self) -> Iterator[str]:
        incident, diagnosis, redact = self.incident, self.incident.diagnosis, self.redact
        yield f"## {_prose(redact.diagnosis(diagnosis.summary))}"
        yield _prose(redact.diagnosis(diagnosis.explanation))
        yield self.facts(self.what_happened())
        clues = [one_line(f"{clue.source}: {clue.text}") for clue in diagnosis.evidence]
        yield from _section("Evidence", "\n".join(clues), redact.diagnosis)
        yield from self.cell()
        if reproducer := incident.reproducer:
            yield "### Shortest script that reproduces it"
            script = redact.source(reproducer.script)
            yield _NOT_SHOWN if script is None else _block(script.strip("\n").split("\n"), "python")
            yield _prose(redact.diagnosis(reproducer.note))
        used = "\n".join(map(describe_argument, incident.arguments))
        yield from _section("What the line used", used, redact.names)
        python = [
            f"{frame.file}{f', line {frame.line}' if frame.line else ''}, in {frame.function}"
            for frame in incident.python_stack
        ]
        yield from _section("Python stack, innermost first", "\n".join(python), redact.names)
        yield from self.native_stack()
        copies = [
            f"{copy.path}  ({_words(copy.package, copy.version) or 'no known package'})"
            for copy in incident.runtime_copies
        ]
        yield from _section("Copies of the runtime", "\n".join(copies), redact.names)
        for name, text in (("stderr", incident.output.stderr), ("stdout", incident.output.stdout)):
            yield from _section(f"Last output on {name}", text, redact.output, from_end=True)
        yield "### Versions and platform"
        yield self.facts(self.versions())
        yield from self.fixes()
        in_source = "" if self.keep_strings else f"`[string N]`, `{COMMENT}`, "
        yield (
            f"Written by jupyter-kerneldoctor {__version__}. {in_source}`{HOME}`, `{USER}`, "
            f"`{HOST}`, `{EMAIL}` and `{REDACTED}` mark what was left out."
        )

    def what_happened(self) -> Iterator[tuple[str, str | None]]:
        incident, diagnosis, memory = self.incident, self.incident.diagnosis, self.incident.memory
        yield "Diagnosis", f"{diagnosis.category}, {diagnosis.cause} ({diagnosis.confidence})"
        code = incident.exit.code
        yield "Exit", incident.exit.signal or (None if code is None else f"code {code}")
        yield "The kernel was", _PHASES.get(incident.phase)
        if culprit := incident.culprit:
            function = culprit.function and f"in {culprit.function}"
            library = culprit.library and f"({culprit.library})"
            yield "At fault", _words(culprit.package, culprit.version, function, library)
        if caller := incident.caller:
            yield "Called by", _words(caller.package, caller.version)
        if memory.peak is not None:
            limit = f"of {units.size(memory.limit)}" if memory.limit else None
            source = f"({memory.limit_source})" if limit and memory.limit_source else None
            yield "Peak memory", _words(units.size(memory.peak), limit, source)
        yield "Time", incident.time
        if incident.count > 1:
            yield "Repeats", f"{incident.count} in a row"
        if incident.times_this_week > 1:
            yield "This week", f"{incident.times_this_week} times"

    def versions(self) -> Iterator[tuple[str, str | None]]:
        runtime, culprit = self.incident.runtime, self.incident.culprit
        system = _OS_NAMES.get(runtime.os or "", runtime.os)
        yield "Platform", ", ".join(filter(None, (system, runtime.os_version, runtime.machine)))
        language = "Python" if runtime.language == "python" else runtime.language
        yield "Language", _words(language, runtime.version)
        yield "Interpreter", runtime.interpreter
        yield "Installer", runtime.installer
        yield "Kernelspec", self.incident.kernel.name or "not known"
        owners = [(copy.package, copy.version) for copy in self.incident.runtime_copies]
        if culprit:
            owners.insert(0, (culprit.package, culprit.version))
        packages = (_words(package, version) for package, version in owners if package)
        yield "Packages", ", ".join(dict.fromkeys(packages))
        changes = self.incident.changes[:MAX_ITEMS]
        yield "Changed lately", ", ".join(map(one_described, changes))

    def cell(self) -> Iterator[str]:
        cell = self.incident.cell
        if cell is None:
            return
        title = cell_name(cell)
        yield f"### {title}, line {cell.line}" if cell.line else f"### {title}"
        if self.incident.history.withheld:
            yield "The storing of cell source is turned off on this server."
        elif cell.source and (source := self.redact.source(cell.source)) is None:
            yield _NOT_SHOWN
        elif cell.source and source:
            lines = source.split("\n")
            # Of a long cell, show the part that leads up to the fatal line.
            skipped = max(0, min(cell.line or 0, len(lines)) + 10 - MAX_BLOCK_LINES)
            if skipped and len(lines) > MAX_BLOCK_LINES:
                lines = [f"[{skipped} earlier lines left out]", *lines[skipped:]]
            is_python = self.incident.runtime.language == "python"
            yield _block(lines, "python" if is_python else "text")

    def native_stack(self) -> Iterator[str]:
        incident = self.incident
        frames = [
            _words(frame.function or "??", frame.library, frame.package and f"({frame.package})")
            for frame in incident.native_stack
        ]
        yield from _section("Native stack, innermost first", "\n".join(frames), self.redact.names)
        note = incident.native_stack_note
        if not incident.complete:
            note = "It was still being read when this report was written."
        if note:
            yield from [] if frames else ["### Native stack"]
            yield _prose(self.redact.names(note))

    def fixes(self) -> Iterator[str]:
        diagnosis = self.incident.diagnosis
        if diagnosis.fixes:
            yield "### Fixes that were suggested"
        for fix in diagnosis.fixes[:MAX_ITEMS]:
            # A proven fix is worded from the output of trials, which the incident does not hold.
            is_proven = fix == self.incident.proven_fix
            redact = self.redact.output if is_proven else self.redact.diagnosis
            yield "- " + _prose(redact(_words(fix.text, fix.risk and f"Risk: {fix.risk}")))
            if fix.command:
                yield _block(self.redact.diagnosis(fix.command).split("\n")[:4], "text")

    def facts(self, facts: Iterator[tuple[str, str | None]]) -> str:
        return "\n".join(
            f"- {label}: {_prose(self.redact.names(text), MAX_LINE)}"
            for label, text in facts
            if text
        )


def _section(
    title: str, text: str, redact: Callable[[str], str], from_end: bool = False
) -> Iterator[str]:
    if text.strip():
        yield f"### {title}"
        # Redact before cutting: half of a secret no longer looks like one.
        yield _block(redact(without_raw_bytes(text)).strip("\n").split("\n"), "text", from_end)


def _prose(text: str, limit: int = MAX_SENTENCE) -> str:
    """Return one line that holds no markup but simple code spans, and that pings nobody."""
    parts = _CODE_SPAN.split(_clip(one_line(text), limit))
    return "".join(part if index % 2 else _escape(part) for index, part in enumerate(parts))


def _escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;")
    return _MENTION.sub("\\1&#8288;", text)


def _block(lines: Sequence[str], language: str, from_end: bool = False) -> str:
    kept: list[str] = []
    size = 0
    for line in reversed(lines) if from_end else lines:
        size += min(len(line), MAX_LINE) + 1
        if len(kept) > MAX_BLOCK_LINES or size > MAX_BLOCK:
            kept.append(
                f"[{len(lines) - len(kept)} {'earlier' if from_end else 'more'} lines left out]"
            )
            break
        kept.append(_clip(line, MAX_LINE))
    body = "\n".join(reversed(kept) if from_end else kept).rstrip()
    # Only a fence at least as long as the opening one ends a block.
    fence = "`" * max(3, max(map(len, re.findall("`+", body)), default=0) + 1)
    return f"{fence}{language}\n{body}\n{fence}"


def _clip(text: str, limit: int) -> str:
    """Keep both ends, because a fatal message may trail a long progress bar."""
    half = (limit - 7) // 2
    return text if len(text) <= limit else f"{text[:half]} [...] {text[-half:]}"


def _words(*words: str | int | None) -> str:
    return " ".join(str(word) for word in words if word)
