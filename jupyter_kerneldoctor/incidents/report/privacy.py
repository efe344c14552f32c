"""Decides what is masked in each kind of text that a report holds."""

from ...diagnosis.facts import runs_python
from ...diagnosis.parsing.masking import KnownTexts
from ...diagnosis.parsing.terminal_text import printable
from ...model import Incident
from .redaction import Redactor
from .source import Placeholders

_QUOTING_CLUES = ("stderr", "stdout", "exception", "log")


class Privacy:
    """Names and credentials are masked everywhere. Unless they are kept, so are the source's
    strings, in the source and wherever it can be quoted."""

    def __init__(self, incident: Incident, keep_strings: bool) -> None:
        cell, reproducer = incident.cell, incident.reproducer
        fatal = printable((cell and cell.source) or "")
        # Those that are shown come first, so that their placeholders count from 1.
        sources = [fatal, printable(reproducer.script if reproducer else "")]
        sources += (printable(each.source) for each in incident.history.cells)
        self._placeholders = Placeholders(sources, runs_python(incident.runtime))
        self._redact = Redactor.for_incident(incident, self._placeholders.credentials)
        self._keep_strings = keep_strings

        shown = _in_stacks(incident)
        marks = {} if keep_strings else self._placeholders.marks
        marks = {text: mark for text, mark in marks.items() if text not in shown}
        self._strings = KnownTexts(marks)
        # Our own sentences share words with the strings, such as a column's name. So only what
        # a diagnosis can have quoted is masked in them: the kernel's output, and the fatal line.
        said = [incident.output.stderr, incident.output.stdout]
        said += (c.text for c in incident.diagnosis.evidence if c.source in _QUOTING_CLUES)
        echoed = {mask.mark for mask in self._strings.masks(printable("\n".join(said)))}
        quotable = {text: mark for text, mark in marks.items() if mark in echoed}
        if not keep_strings:
            quotable |= self._placeholders.on_line(fatal, cell.line if cell else None)
        self._quotable = KnownTexts(quotable)

    def source(self, source: str) -> str | None:
        """Mask the fatal cell or the shortest script. Return None if it must be left out."""
        source = printable(source)
        shown = source if self._keep_strings else self._placeholders.in_source(source)
        return shown and self._redact(shown, is_code=True)

    def output(self, text: str) -> str:
        return self._redact(text, self._strings)

    def diagnosis(self, text: str) -> str:
        return self._redact(text, self._quotable)

    def names(self, text: str) -> str:
        """Mask a stack or a fact, which holds names of files and functions, and no source."""
        return self._redact(text)


def _in_stacks(incident: Incident) -> set[str | None]:
    """Return the names that the stacks show. Masking them elsewhere would hide nothing."""
    names: set[str | None] = set()
    if culprit := incident.culprit:
        names |= {culprit.function, culprit.library, culprit.package}
    for native in incident.native_stack:
        names |= {native.function, native.library, native.package}
    for frame in incident.python_stack:
        names |= {frame.function, frame.file}
    return names
