"""The probe and the monitor agree on everything in this module, and both import it.

`startup.py` and `standalone/inside/` run before they can import it, so they spell out the few
values that they need. tests/probe/test_protocol.py checks that those agree.
"""

from __future__ import annotations

import signal
import struct
import sys
from typing import Any, NamedTuple

# The monitor sets these variables for the launch, and the probe removes them.
ADDRESS_VARIABLE = "KERNELDOCTOR_PROBE"
NO_HOLD_VARIABLE = "KERNELDOCTOR_PROBE_NO_HOLD"
USER_STARTUP_VARIABLE = "KERNELDOCTOR_USER_STARTUP"
# For tests, this makes a kernel on Linux hold and save as on macOS. With "no-fork" it saves inside.
POSIX_VARIABLE = "KERNELDOCTOR_POSIX_ONLY"

# Each request is one byte on the Unix socket.
ASK_FOR_STACK, ASK_AFTER_CRASH, ASK_TO_END_FORKS, ASK_TO_UNPARK = b"?", b"!", b"f", b"u"
ASK_FOR_THREADS = b"t"
ASK_FOR_FORK, ASK_FOR_LAST_FORK = b"c", b"d"  # each with a socket and a pipe
ASK_IF_DYING, ASK_FOR_SAVE = b"e", b"v"  # each with a socket, where there is no /proc
ASK_FOR_QUIET_FORK, ASK_TO_REAP = b"q", b"z"
ASK_TO_SPARE_FINALIZERS = b"s"  # with the index of a save
ASK_TO_SHOW = b"n"  # with a pipe that holds a notice
ASK_TO_RESTORE, ANSWER_MAGIC = b"r", b"m"  # each with a socket
RESTORE_MESSAGE = "kerneldoctor_restore_request"  # on the shell channel

# The first byte on the socket of a save.
FORK_READY, FORK_REFUSED, SAVING_INSIDE = b"\n", b"!", b"i"
FORK_NAME = "kernel-saver"

# The server looks again, later than this after each call, so calls in between can be left out.
QUIET_SECONDS = 0.025


class EventName:
    """Each line of JSON in the event ring has one of these names in its field `event`."""

    HELLO = "hello"
    READY = "ready"
    CELL_STARTED = "start"
    CELL_FINISHED = "end"
    NESTED_CELL = "nested"
    CALLBACK = "callback"
    VARIABLES = "variables"
    ENVIRONMENT = "environment"
    STACK = "stack"
    THREADS = "threads"
    ARGUMENTS = "arguments"
    WORKER_ENDED = "worker"
    WORKER_SIGNALLED = "signalled"
    RESTORE_ASKED = "restore"
    EXITING = "exiting"
    FAILURE = "failure"


# Windows has neither SIGBUS nor SIGURG, and uses none of these signals.
_FATAL_NAMES = ("SIGILL", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV")
FATAL_SIGNALS = tuple(signal.Signals[name] for name in _FATAL_NAMES if hasattr(signal, name))
# This one asks for the Python stack. It is ignored by default, so it is harmless wherever it lands.
STACK_SIGNAL: Any = getattr(signal, "SIGURG", None)
# These are for a kernel that is ending. They make a thread release the GIL at once, stop a thread,
# and make the main thread release the GIL before its next bytecode.
PARKING_SIGNALS = PARK_SIGNAL, PAUSE_SIGNAL, PARK_MAIN_SIGNAL = 40, 39, 38
FORK_SIGNAL = 37  # This makes the thread that holds the GIL fork.
LONGEST_PARK_SECONDS = 5
# This takes the place of the parking signals under POSIX alone. Nothing else sends it: it is SIGIO
# on macOS, and SIGSTKFLT on Linux.
POSIX_PARK_SIGNAL = 23 if sys.platform == "darwin" else 16
SILENT_HOLD_SECONDS = 10  # With no /proc, a hold ends after this long without progress.
NULL_BYTES = 64 << 10  # A fault below this address comes from a null pointer.
MARK_BITS = 0xFFFFFF << 40


def hold_mark(signal_number: int) -> int:
    """Return the real-time signals that a held thread blocks. The server reads the pattern in
    /proc, and so can never mistake a living kernel for a dying one."""
    return 1 << 62 | 1 << 60 | 1 << (40 + signal_number)


EXIT_MARK = hold_mark(0)
EXIT_WAIT_SECONDS = 1  # The monitor ends the wait, so only a slow one uses it up.


class ForkSlots(NamedTuple):
    is_permitted: int = 0
    child: int = 0  # its pid as the kernel knows it, which is negative if the system refused
    has_handler: int = 0


# The shared memory holds two rings of output, a note, one ring of events and a few slots.
# Each ring begins with the number of bytes ever written, and the number of marks.
COUNTS = struct.Struct("2Q")
MARK = struct.Struct("Qd")  # from this byte on, output dates from this time
NOTE = struct.Struct("d1016s")  # from the server: why it interrupts the cell that began then
MARKS = 1024
READ_BYTES = 4096  # as much as a pipe that polls as writable takes without waiting
OUTPUT_BYTES = 96 * 1024
EVENT_BYTES = 512 * 1024

OUTPUT_DATA_AT = COUNTS.size + MARKS * MARK.size
OUTPUT_RING_BYTES = OUTPUT_DATA_AT + OUTPUT_BYTES
OUTPUT_RING_AT = {1: 0, 2: OUTPUT_RING_BYTES}
NOTE_AT = 2 * OUTPUT_RING_BYTES
EVENT_RING_AT = NOTE_AT + NOTE.size
FORK_SLOTS = struct.Struct("3i")  # a `ForkSlots`
FORK_SLOTS_AT = EVENT_RING_AT + COUNTS.size + EVENT_BYTES
ALL_BYTES = FORK_SLOTS_AT + FORK_SLOTS.size

# On Windows output has no ring, which leaves room for a crash and for requests.
FRAMES = 62
# The thread, the faulting instruction, the exception's code, what it touched, and return addresses.
CRASH = struct.Struct(f"4Q{FRAMES}Q")
ABORT_CODE, EXIT_CODE = 1, 2  # in place of an exception's
EXIT_STATUS_OF_ABORT = 3
TICK_MILLISECONDS = 250
HOLD_TICKS = SILENT_HOLD_SECONDS * 1000 // TICK_MILLISECONDS


class HoldSlot:
    DYING_THREAD, SAVING_THREAD, LOST_THREAD, TICKS_LEFT, HOLDS_EXIT = range(1024, 1064, 8)


# These requests repeat while the GIL is held, so each has one byte and cannot fill the mailbox.
ASKED_AT = {ASK_FOR_STACK: 1064, ASK_FOR_THREADS: 1065}
LETTERS_AT, LETTER_BYTES, LETTERS = 4096, 2048, 32
