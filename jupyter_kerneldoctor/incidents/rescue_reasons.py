"""Holds all the wording of a rescue. None of it quotes a value."""

from .. import units
from ..diagnosis.situation import is_in_allocator
from ..model import Incident
from ..serial import Json

TURNED_OFF = "Keeping variables is turned off (KernelDoctor.rescue)."
IN_BATCH = "Variables are kept only by a Jupyter server, and this kernel had no server to watch it."
NO_VARIABLES = "The kernel had no variables."
NO_ANSWER = "The kernel was too damaged to be copied."
NO_ANSWER_ALIVE = "The kernel did not answer, so it could not be copied."
CANNOT_COPY = "Only an IPython kernel that is fully watched, on Linux, can be copied."
EARLIER_KEPT = (
    "The variables from an earlier crash of this kernel are kept instead. Restore or discard those."
)
RESTART_WOULD_DISCARD = (
    "Earlier variables of this kernel are still kept, and this would discard them. Restore or "
    "discard those first, in the Kernel Doctor panel."
)
DELETE_WOULD_DISCARD = (
    "The incident was not deleted, because its kernel's variables are still kept. Restore or "
    "discard them first, or add ?discard_variables=true to the request."
)
NOTHING_KEPT = "No variables are kept for this kernel."
NOT_RESTARTED = "The kernel has not been restarted since it was copied."
BEING_RESTORED = "The variables are being restored already."
ALREADY_RESTORED = "The variables have been restored already."
NOT_A_DEATH = "The kernel did not die, so it has its variables."
OTHER_SERVER = "Another server holds these variables."
NO_KERNEL = "The kernel has not come back yet. The variables are still kept."
BUSY = "The kernel is busy. Try again when its cell has ended; the variables are still kept."
STOPPED = "The kernel ended before the variables were back. They are still kept."

PRESSURE = "The copy was dropped, because memory was running short."
DISCARDED = "The copy was discarded on request."
SHUT_DOWN = "The copy was dropped, because the kernel was shut down."
REPLACED = "The copy made way for a later one of this kernel."
KILLED = "The copy was ended from outside, perhaps by the system to free memory."

_AT_ONCE = "The kernel ended at once, which leaves nothing to copy."
_OUT_OF_MEMORY = "An out-of-memory kill is instant, and leaves nothing to copy."
_ENDINGS = {
    "copy-lost": KILLED,
    "no-sender": "The copy did not answer. It may be damaged, or short of memory.",
    "other-python": "The kernel now runs another version of Python, which cannot take them.",
}
_SKIPS = {
    "set-since": "The name has been set since, and was left as it is.",
    "file": "{it} an open file.",
    "closed-file": "{it} a file that was closed.",
    "gpu": "{it} data on a GPU, which ended with the kernel.",
    "unpicklable": "{it} a {subject}, which cannot be moved to another process.",
    "deep": "It is nested too deeply to be moved.",
    "endless": "Moving it took more memory than the whole kernel had.",
    "memory": "There was not enough memory to move it.",
    "crash": "Reading it crashed. It may be what killed the kernel.",
    "hang": "Reading it hung. It may depend on threads that ended with the kernel.",
    "fatal": "Rebuilding it killed the new kernel.",
    "import": "It needs the module {subject}, which cannot be imported.",
    "rebuild": "Rebuilding it raised {subject}.",
    "interrupted": "The restore was interrupted. Restore again to get it.",
}
NEEDS_NO_RERUN = ("set-since", "closed-file", "interrupted")


def too_large(size: int, limit: int, fraction: float) -> str:
    return (
        f"The kernel held {units.size(size)}, and a copy may take {fraction:.0%} of the "
        f"{units.size(limit)} limit."
    )


def after_new_work(seconds: float) -> str:
    return f"The copy was dropped {units.duration(seconds)} after new work began."


def after_age(seconds: float) -> str:
    return f"The copy was dropped after {units.duration(seconds)}."


def for_ending(ending: str) -> str:
    return _ENDINGS[ending]


def for_skip(skip: Json) -> str:
    it = "It holds" if skip.get("is_part") else "It is"
    subject = str(skip.get("subject") or "value").removeprefix("builtins.")[:200]
    return _SKIPS[skip["why"]].format(it=it, subject=subject)


def never_held(incident: Incident) -> str:
    """For a death that gave no chance to copy."""
    if incident.phase == "startup":
        return NO_VARIABLES
    if incident.diagnosis.category == "out-of-memory" and incident.exit.signal in ("SIGKILL", None):
        return _OUT_OF_MEMORY
    if incident.runtime.language not in (None, "python") or incident.runtime.os != "linux":
        return CANNOT_COPY
    return incident.native_stack_note or _AT_ONCE


def caution(incident: Incident) -> str:
    cell = incident.cell if incident.phase == "executing" and not incident.origin else None
    name = f"In [{cell.execution_count}]" if cell and cell.execution_count else "its cell"
    text = f"The values are as of the crash{f', in the middle of {name}' if cell else ''}."
    is_fault = incident.diagnosis.category == "memory-fault"  # and not a refusal of memory
    if incident.diagnosis.cause == "heap-corruption" or (
        is_fault and is_in_allocator(incident.native_stack)
    ):
        text += " Native code had corrupted memory, so some may be wrong: check what matters."
    return text
