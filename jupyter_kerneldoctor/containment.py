"""Our own failures end here: logged once, and never passed on to a kernel or the server."""

import contextlib
import logging
import sys
import threading
from collections.abc import Callable, Iterator

from .probe.failures import describe_failure

MOST_FAILURES = 100  # distinct ones that a process logs
_LONGEST_DETAILS = 4000
_logged: dict[tuple[str, str], object] = {}
_logger: "logging.Logger | logging.LoggerAdapter[logging.Logger]" = logging.getLogger(__package__)


def log_to(logger: "logging.Logger | logging.LoggerAdapter[logging.Logger]") -> None:
    global _logger
    _logger = logger


def report_failure(task: str, details: str = "") -> None:
    """Logs the exception that is being handled, once for each task, type and place.

    `details` stands in for the exception. It must hold no text of the user's, and its first line
    tells it from other failures.
    """
    if not details and (error := sys.exc_info()[1]):
        details = describe_failure(error)
    details, report = details[:_LONGEST_DETAILS], object()
    if len(_logged) >= MOST_FAILURES:
        return
    # One step, since two threads may fail alike, and a lock could be left held in a fork.
    if _logged.setdefault((task, details.partition("\n")[0]), report) is report:
        # The tests look for "kerneldoctor failed" in the log of every server that they start.
        _logger.error("kerneldoctor failed while %s; kernels are not affected. %s", task, details)
        if len(_logged) >= MOST_FAILURES:
            _logger.error("kerneldoctor has logged %d failures, and logs no more.", MOST_FAILURES)


@contextlib.contextmanager
def contained(task: str) -> Iterator[None]:
    """`task` is a fixed phrase such as "sampling memory"."""
    try:
        yield
    except Exception:
        report_failure(task)


def start_thread(task: str, work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=contained(task)(work), name=f"kerneldoctor: {task}")
    thread.daemon = True
    thread.start()
    return thread
