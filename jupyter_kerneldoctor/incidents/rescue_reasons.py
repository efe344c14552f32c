"""Holds all the wording of a rescue. None of it quotes a value."""

import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from .. import units
from ..diagnosis.parsing.terminal_text import one_line
from ..model import Incident
from ..serial import Json
from .reset_reasons import listed, version_change

TURNED_OFF = "Saving variables is turned off (KernelDoctor.rescue)."
NO_VARIABLES = "The kernel had no variables."
NOTHING_SAVABLE = "None of the kernel's variables could be saved."
CANNOT_SAVE = "Variables are saved only for an IPython kernel that is fully watched."
FORK_REFUSED = "The system refused a process to save the variables, for lack of memory or a limit."
FORK_LOST = "The process that was to save the variables ended before it could begin."
FORK_HANGS = (
    "The variables could not be saved, because a stopped thread held a lock that this needs."
)
NOT_PAUSED = "The variables could not be saved, because the kernel could not be paused as it ended."
GIL_HELD = "The variables could not be saved, because a thread would not give up Python's lock."
SAVING_FIRST = "The kernel has crashed. Kernel Doctor is saving your variables before it ends: {}."
SAVED_FIRST = "The kernel has crashed. Kernel Doctor has finished saving its variables."
TOO_SLOW = "The machine was too busy to begin saving the variables before the kernel had to end."
NO_ANSWER = "The kernel did not answer, so its variables could not be saved."
WATCHER_ENDED = "Kernel Doctor's process ended before it could begin saving the variables."

DELETE_WOULD_DISCARD = (
    "The incident was not deleted, because its kernel's variables are still kept. Restore or "
    "discard them first, or add ?discard_variables=true to the request."
)
NOTHING_SAVED = "No variables are saved for this kernel."
NO_SAVE = "This notebook has no saved variables."
AMBIGUOUS = "It is not known which notebook this is. Choose a save."
NOT_RESTARTED = "The kernel has not been restarted since its variables were saved."
BEING_RESTORED = "Variables are being restored into this kernel already."
NOT_A_DEATH = "The kernel did not die, so it has its variables."
CANNOT_RESTORE = "Variables can be restored only into an IPython kernel that is fully watched."
NEWER_FORMAT = "A newer release of Kernel Doctor wrote this save. It is still kept."
NO_KERNEL = "The kernel has not come back yet. The variables are still kept."
BUSY = "The kernel is busy. Try again when its cell has ended; the variables are still kept."
STOPPED = "The restore was stopped before the variables were back. They are still kept."

DISCARDED = "The saved variables were discarded on request."
EXPIRED = "The saved variables were deleted because of their age."
PUSHED_OUT = "The saved variables were deleted to make room for a newer save."
GONE = "The saved variables are not on this machine any more."

_AT_ONCE = "The kernel ended at once, which leaves no time to save its variables."
_OUT_OF_MEMORY = "Memory ran out before the variables could be saved."
_OVERWRITTEN = "so native code may have written over its data. Check it before you rely on it."
_SKIPS = {
    "set-since": "The name has been set since, and was left as it is.",
    "fatal": "Rebuilding it killed the new kernel.",
    "file": "{it} an open file.",
    "closed-file": "{it} a file that was closed.",
    "descriptor": "{it} a {subject}, which stands for a file descriptor of the old kernel.",
    "descriptor-number": "It is the number of a file descriptor of the old kernel.",
    "process": "{it} a {subject}, which stands for a process of the old kernel.",
    "process-number": "It is the id of a process of the old kernel.",
    "widget": "{it} a widget, whose link to the page ended with the kernel.",
    "gone": "It stands for a temporary folder that has been removed.",
    "wild-fault": f"The crash was at a stray address, {_OVERWRITTEN}",
    "unread-fault": f"The crash may have been at a stray address, {_OVERWRITTEN}",
    "heap-error": f"The crash came from a corrupted heap, {_OVERWRITTEN}",
    "runaway": "It was filling the memory, and would leave the new kernel no room.",
    "version": "It was made by another version of {subject}, and may give wrong results now.",
    "gpu": "{it} data on a GPU, which ended with the kernel.",
    "unpicklable": "{it} a {subject}, which cannot be moved to another process.",
    "gap": "{it} something that an earlier restore could not bring back.",
    "password": "It holds something that was typed at getpass, so it was not written to disk.",
    "deep": "It is nested too deeply to be saved.",
    "endless": "Saving it took more memory than the whole kernel had.",
    "memory": "There was not enough memory for it.",
    "killed": "The process that was saving it was killed, perhaps for lack of memory.",
    "no-room": "There was no room for it on the disk.",
    "disk": "Writing it to the disk failed.",
    "unsaved": "The save was cut short before it.",
    "crash": "Reading it crashed. It may be what killed the kernel.",
    "hang": "Reading it hung. It may depend on threads that ended with the kernel.",
    "import": "It needs the module {subject}, which cannot be imported.",
    "rebuild": "Rebuilding it raised {subject}.",
    "shared": "It shares an object with {subject}, which could not be rebuilt.",
    "interrupted": "The restore was interrupted. Restore again to get it.",
}
_WORTH_DATING_SECONDS = 600
_CUTS = {"no-room": "there was no room for the rest", "unsaved": "the save was cut short"}
_MAY_BE_WRONG = ("wild-fault", "unread-fault", "heap-error", "version")
HELD = ("set-since", "fatal", "runaway", *_MAY_BE_WRONG)
FOR_LACK_OF_ROOM = ("unsaved", "killed", "memory", "no-room")
NEEDS_NO_RERUN = ("set-since", "closed-file", "interrupted")


def for_skip(skip: Json) -> str:
    it = "It holds" if skip.get("is_part") else "It is"
    subject = str(skip.get("subject") or "value").removeprefix("builtins.")[:200]
    subject = version_change(skip) if skip["why"] == "version" else subject
    return _SKIPS[skip["why"]].format(it=it, subject=subject)


def for_gap(name: str, gap: Json) -> str:
    return f"{for_skip(gap)} The rest of {name[:200]} is not affected."


def cut_short(saved: int, count: int, skips: Iterable[Json]) -> str | None:
    whys = {each["why"] for each in skips} or ({"unsaved"} if not saved else set())
    why = next((_CUTS[each] for each in _CUTS if each in whys), None)
    return why and f"Only {saved} of {units.counted(count, 'variable')} were saved: {why}."


def pushed_out_others(count: int) -> str | None:
    return f"To make room, {units.counted(count, 'older save')} had to go." if count else None


def nowhere(problems: Sequence[str]) -> str:
    return f"The variables could not be saved. {'. '.join(problems)}. `rescue_dir` sets the folder."


def saving(written: int, size: int) -> str:
    return f"Saving the variables: {units.size(written)} of {units.size(max(size, written))}..."


def unreadable(folder: Path, error: Exception) -> str:
    return f"The save in {folder} cannot be read: {getattr(error, 'strerror', None) or error}."


def undeletable(folder: Path) -> str:
    return f"The save in {folder} cannot be deleted."


def not_private(folder: Path, how: str) -> str:
    return (
        f"Someone else could have written to the save in {folder}, and restoring runs what is in "
        f"it. If you trust it, make it yours alone with {how}."
    )


def other_python(saved: str, present: str) -> str:
    return (
        f"The variables were saved by Python {saved}, and this kernel runs {present}, which cannot "
        f"read them. They are still kept for a kernel with Python {saved}."
    )


def unknown_names(names: Sequence[str]) -> str:
    return one_line(f"The save has no variable named {', '.join(names[:10])[:300]}.")


def no_such_save(wanted: str, matches: int) -> str:
    return f"{wanted[:100]!r} fits {units.counted(matches or 'no', 'save')}."


def no_kernel_now(notebook: str | None, save_id: str) -> str:
    place = f"No kernel runs {notebook} now. Open it" if notebook else "Open a notebook"
    return f"{place}, and restore again, or run `%restore --from {save_id}` in any notebook."


def save_line(about: Json) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(about["time"]))
    what = f"{units.counted(about['count'], 'variable')} ({units.size(about['size'])})"
    where = one_line(about["notebook"] or about["cwd"] or "")
    return f"  %restore --from {one_line(about['id'])}  # {when}, {what}, {where}"


def age(seconds: float) -> list[str]:
    return (
        [f"The save is {units.duration(seconds)} old."] if seconds > _WORTH_DATING_SECONDS else []
    )


def earlier(about: Json) -> str:
    what = f"{units.counted(about['count'], 'variable')} ({units.size(about['size'])})"
    return f"An earlier save has {what}: %restore --from {about['id']}"


def never_held(incident: Incident) -> str:
    """For a death that gave no chance to save."""
    if incident.phase == "startup":
        return NO_VARIABLES
    if incident.diagnosis.category == "out-of-memory" and incident.exit.signal in ("SIGKILL", None):
        return _OUT_OF_MEMORY
    if incident.runtime.language not in (None, "python"):
        return CANNOT_SAVE
    if incident.runtime.os == "macos":  # There the note is about the system's crash report.
        return _AT_ONCE
    return incident.native_stack_note or _AT_ONCE


def caution(incident: Incident) -> str:
    cell = incident.cell if incident.phase == "executing" and not incident.origin else None
    name = f"In [{cell.execution_count}]" if cell and cell.execution_count else "its cell"
    ending = "shutdown" if incident.kind == "shutdown" else "crash"
    return f"The values are as of the {ending}{f', in the middle of {name}' if cell else ''}."


def since_save(saved_at: float, died_at: float, incident: Incident) -> str:
    """Say how old a save ahead was at the death, and which cells it lacks."""
    seconds = max(died_at - saved_at, 1)
    cells = [each for each in incident.memory.cells if each.execution_count]
    during = [e for e in cells if e.start <= saved_at < (e.end or math.inf)]
    later = [f"In [{each.execution_count}]" for each in cells if each.start > saved_at]
    text = f"The variables were saved {units.duration(seconds)} before the kernel died"
    text += f", in the middle of In [{during[-1].execution_count}]." if during else "."
    return f"{text} These cells ran after that: {listed(later)}." if later else text


def merge_size(rows: int) -> str:
    return f"The merge that was running would have made {rows:,} rows."


def half_updated(names: Sequence[str]) -> list[str]:
    text = f"The running cell may have been changing {listed(names)}, which could be half updated."
    return [text] if names else []


def locals_under(holder: str, names: Sequence[str]) -> list[str]:
    """`names` are the whole paths of the locals that came back."""
    text = f"The variables of the functions that were running are in `{holder}`: {listed(names)}."
    return [text] if names else []
