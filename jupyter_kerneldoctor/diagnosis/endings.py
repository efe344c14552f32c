"""Reduces the exit statuses of Linux, macOS, Windows and shells to a few ways to end."""

from dataclasses import dataclass

from ..model import Evidence
from .parsing.dumps import DUMPED_SIGNALS
from .parsing.exit_status import is_inferred, on_system

ENDINGS = ("abort", "fault", "illegal", "arithmetic", "kill", "outside", "limit", "code", "hang")

# Each status that a cause can name: its ending and what it means.
STATUSES = {
    "SIGABRT": ("abort", "the process aborted itself"),
    "SIGTRAP": ("abort", "the process hit a trap or breakpoint"),
    "SIGSEGV": ("fault", "invalid memory access"),
    "SIGBUS": ("fault", "access to memory that nothing backs"),
    "SIGILL": ("illegal", "illegal instruction"),
    "SIGFPE": ("arithmetic", "arithmetic fault"),
    "SIGKILL": ("kill", "killed with no chance to react"),
    "SIGTERM": ("outside", "asked to end"),
    "SIGHUP": ("outside", "its terminal closed"),
    "SIGINT": ("outside", "interrupted"),
    "SIGQUIT": ("outside", "asked to quit"),
    "SIGPIPE": ("outside", "wrote to a closed pipe"),
    "SIGALRM": ("outside", "an alarm rang with no handler"),
    "SIGUSR1": ("outside", "a user signal with no handler"),
    "SIGUSR2": ("outside", "a user signal with no handler"),
    "SIGSYS": ("outside", "a forbidden system call"),
    "SIGXCPU": ("limit", "CPU time limit exceeded"),
    "SIGXFSZ": ("limit", "file size limit exceeded"),
    "0x40000015": ("abort", "STATUS_FATAL_APP_EXIT"),
    "0x40010004": ("outside", "DBG_TERMINATE_PROCESS"),
    "0x80000003": ("abort", "STATUS_BREAKPOINT"),
    "0xC0000005": ("fault", "STATUS_ACCESS_VIOLATION"),
    "0xC0000006": ("fault", "STATUS_IN_PAGE_ERROR"),
    "0xC0000017": ("abort", "STATUS_NO_MEMORY"),
    "0xC000001D": ("illegal", "STATUS_ILLEGAL_INSTRUCTION"),
    "0xC000007B": ("code", "STATUS_INVALID_IMAGE_FORMAT"),
    "0xC000008E": ("arithmetic", "STATUS_FLOAT_DIVIDE_BY_ZERO"),
    "0xC0000090": ("arithmetic", "STATUS_FLOAT_INVALID_OPERATION"),
    "0xC0000091": ("arithmetic", "STATUS_FLOAT_OVERFLOW"),
    "0xC0000094": ("arithmetic", "STATUS_INTEGER_DIVIDE_BY_ZERO"),
    "0xC0000095": ("arithmetic", "STATUS_INTEGER_OVERFLOW"),
    "0xC0000096": ("illegal", "STATUS_PRIVILEGED_INSTRUCTION"),
    "0xC00000FD": ("fault", "STATUS_STACK_OVERFLOW"),
    "0xC000012D": ("abort", "STATUS_COMMITMENT_LIMIT"),
    "0xC0000135": ("code", "STATUS_DLL_NOT_FOUND"),
    "0xC0000138": ("code", "STATUS_ORDINAL_NOT_FOUND"),
    "0xC0000139": ("code", "STATUS_ENTRYPOINT_NOT_FOUND"),
    "0xC000013A": ("outside", "STATUS_CONTROL_C_EXIT"),
    "0xC0000142": ("code", "STATUS_DLL_INIT_FAILED"),
    "0xC0000374": ("fault", "STATUS_HEAP_CORRUPTION"),
    "0xC0000409": ("abort", "a fail-fast exit, which is how abort() ends on Windows"),
    "0xC0000417": ("abort", "STATUS_INVALID_CRUNTIME_PARAMETER"),
    "0xC000041D": ("abort", "STATUS_FATAL_USER_CALLBACK_EXCEPTION"),
    "0xC0000420": ("abort", "STATUS_ASSERTION_FAILURE"),
    "0xC0000602": ("abort", "STATUS_FAIL_FAST_EXCEPTION"),
    "0xC06D007E": ("abort", "a delay-loaded DLL was not found"),
    "0xC06D007F": ("abort", "a delay-loaded DLL lacks a function"),
    "0xE0434352": ("abort", "an unhandled .NET exception"),
    "0xE06D7363": ("abort", "an unhandled C++ exception"),
    "code": ("code", "any other exit code"),
}


@dataclass(frozen=True, slots=True)
class ExitStatus:
    """`certain` is False when the only sign of a signal is a code that any program can give."""

    name: str
    ending: str
    text: str
    certain: bool = True


def status_of(evidence: Evidence) -> ExitStatus | None:
    code = evidence.exit.code
    if code is not None and abs(code) >= 2**32 and not evidence.exit.signal:
        return None
    exit = on_system(evidence.exit, evidence.runtime.os)
    if exit.signal and not is_inferred(exit):
        ending, meaning = STATUSES.get(exit.signal, ("outside", "a signal"))
        shown = "" if code is None else f"; exit code {code}"
        return ExitStatus(exit.signal, ending, f"Ended by {exit.signal} ({meaning}){shown}.")
    if code is None:
        return None
    # A signal too rare for any cause to name is less likely than a plain exit with its code.
    if exit.signal and exit.signal in STATUSES:
        ending, meaning = STATUSES[exit.signal]
        text = f"Exit code {code} stands for {exit.signal} ({meaning})."
        return ExitStatus(exit.signal, ending, text, certain=_crash_was_seen(evidence, exit.signal))
    if (name := f"0x{code & 0xFFFFFFFF:08X}") in STATUSES:
        ending, meaning = STATUSES[name]
        return ExitStatus(name, ending, f"Exit code {code} is Windows status {name} ({meaning}).")
    return ExitStatus("code", "code", f"Exited with code {code}.")


def _crash_was_seen(evidence: Evidence, signal: str) -> bool:
    """A watched kernel has a stack for these signals only if its crash handler ran. In a log, the
    dump's first line is the proof, and the causes match that."""
    has_stack = bool(evidence.python_stack or evidence.native_stack)
    return signal in DUMPED_SIGNALS and has_stack and not evidence.log
