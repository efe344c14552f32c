"""Divides a log's lines among the lives of its kernels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from .entry import Entry
from .stamps import Stamp, gap

_ID = r"(?P<id>[0-9a-f]{8}-[0-9a-f-]{27})"
RESTARTING = re.compile(r"Restarter: restart(?:ing kernel(?: \((?P<attempt>\d{1,4})/)?| failed)")
RESTARTED = re.compile(r"\b[Kk]ernel (?P<id>\S{1,40}) (?:restarted|died, removing from map)")
_OTHER_DEATH = re.compile(
    r"^\W{0,4}Kernel died, restarting|DeadKernelError: |Process finished with"
)
# VS Code reports one death in several entries, and quotes stderr after them.
_VSCODE_DEATH = re.compile(
    r"(?P<disposed>as kernel process died)|Raw kernel process exited|Kernel died Error|"
    r"Kernel Process Exited|Kernel (?:died|has exited) with exit code"
)
_START = re.compile(rf"Kernel (?:re)?started: {_ID}")
_FRESH_START = re.compile(
    r"Launching Raw Kernel|Starting Kernel(?: startUsing| \(Python| '|:? Python)|Restart requested|"
    r"^Restarting kernel\.\.\.|Use Control-C to stop this server"
)
_SERVER_STOPS = re.compile(
    r"received signal \d+, stopping|Shutdown confirmed|Shutting down \d+ kernel"
)

# In lower case, a piece of each line above that ends a life.
LANDMARKS = (
    "restarter: restart",
    "kernel process",
    "kernel died",
    "process finished",
    "kernel started",
    "kernel restarted",
)

_SAME_MOMENT = 1.0  # Colab's stamps are whole seconds
_SAME_REPORT = 10.0
_NOTICED_AT_ONCE = 4.0  # the server looks every 3 s


@dataclass
class Life:
    lines: list[Entry] = field(default_factory=list)
    died: bool = False  # the log says so; otherwise the life just ends
    stamp: Stamp | None = None
    kernel_id: str | None = None
    repeats: bool = False  # it died again before the server counted the restart as good
    never_ready: bool = False  # the server says that it never saw this kernel run properly
    is_shutdown: bool = False  # not a life: what the server printed as it was stopped
    follows_death: bool = False  # nothing says that it began later than the last death


def split_lives(lines: Sequence[Entry]) -> list[Life]:
    lives: list[Life] = []
    start = 0
    while start < len(lines):
        notice = next((at for at in range(start, len(lines)) if _is_notice(lines[at].text)), None)
        end = len(lines) if notice is None else _end_of_report(lines, notice)
        life = Life(list(lines[start:end]), follows_death=bool(lives))
        if notice is not None:
            _note_death(life, lines[notice:end])
        lives += _split_at_starts(life, end - start if notice is None else notice - start)
        start = end
    return lives


def _is_notice(text: str) -> bool:
    return bool(RESTARTING.search(text) or _VSCODE_DEATH.search(text) or _OTHER_DEATH.search(text))


def _note_death(life: Life, report: Sequence[Entry]) -> None:
    life.died, life.stamp = True, report[0].stamp
    if restart := RESTARTING.search(report[0].text):
        gave_up = restart[0].endswith("failed")
        life.repeats = gave_up or int(restart["attempt"] or 0) > 1
        life.never_ready = gave_up or (life.repeats and "new random ports" in report[0].text)
    named = (RESTARTED.search(line.text) for line in report)
    life.kernel_id = next((match["id"] for match in named if match), None)


def _end_of_report(lines: Sequence[Entry], notice: int) -> int:
    """Find where the lines about one death end. Its last words can arrive after the notice."""
    in_vscode = _VSCODE_DEATH.search(lines[notice].text)
    disposed = bool(in_vscode and in_vscode["disposed"])
    end = notice + 1
    for at in range(notice + 1, len(lines)):
        text, stamp = lines[at].text, lines[at].stamp
        seconds = gap(lines[notice].stamp, stamp)
        if _FRESH_START.search(text) or _START.search(text):
            break
        if in_vscode:
            again = (more := _VSCODE_DEATH.search(text)) and more["disposed"]
            if (again and disposed) or abs(seconds or 0) > _SAME_REPORT:
                break
            disposed = disposed or bool(again)
            end = at + 1
        elif _is_echo(lines[notice], lines[at], adjacent=at == end):
            end = at + 1
        elif _is_notice(text) or abs(seconds or 0) > _SAME_MOMENT:
            break
        elif seconds is not None or (at == end and RESTARTED.search(text)):
            end = at + 1
    return end


def _is_echo(notice: Entry, line: Entry, adjacent: bool) -> bool:
    """Two handlers may log one notice, or two programs report one death."""
    if adjacent and _OTHER_DEATH.search(notice.text):
        return bool(RESTARTING.search(line.text))
    return bool(line.stamp) and line == notice


def _split_at_starts(life: Life, notice: int) -> list[Life]:
    """What was printed before a kernel started, or was restarted by hand, did not kill it."""
    lines = life.lines
    started = {at: match["id"] for at in range(notice) if (match := _START.search(lines[at].text))}
    ids = set(started.values())
    # Another notebook's start says nothing about this kernel.
    own = life.kernel_id or (ids.pop() if len(ids) == 1 and not life.follows_death else None)
    cuts = [at for at in range(notice) if _FRESH_START.search(lines[at].text)]
    stops = {at for at in range(notice) if _SERVER_STOPS.search(lines[at].text)}
    for at, kernel_id in started.items():
        seconds = gap(lines[at].stamp, life.stamp)
        if kernel_id == own and (life.kernel_id or "restarted" in lines[at].text):
            cuts.append(_before_launch(lines, at) if (seconds or 99) < _NOTICED_AT_ONCE else at)
    earlier = []
    done = 0
    for cut in sorted({*cuts, *stops}):
        part = Life(lines[done:cut], is_shutdown=done in stops, follows_death=life.follows_death)
        earlier.append(part)
        done, life.follows_death = cut, False
    life.lines, life.is_shutdown = lines[done:], done in stops and not life.died
    return [item for item in (*earlier, life) if item.lines]


def _before_launch(lines: Sequence[Entry], started: int) -> int:
    """A kernel that fails at once can print before the server says that it started."""
    while started and not lines[started - 1].stamp:
        started -= 1
    return started
