"""This module makes busy threads hand over the GIL sooner, for as long as some thread is urgent.

A thread gives the GIL up at each system call, and then waits 5 ms for it if another is computing.
One reading of the memory limits takes dozens of calls."""

import sys
import threading

_QUICK_SECONDS = 0.0002
_lock = threading.Lock()
_urgent: set[object] = set()
_usual = [sys.getswitchinterval()]


def set_urgent(who: object, is_urgent: bool) -> None:
    if is_urgent == (who in _urgent):
        return
    with _lock:
        if not _urgent:
            _usual[0] = sys.getswitchinterval()
        (_urgent.add if is_urgent else _urgent.discard)(who)
        sys.setswitchinterval(min(_QUICK_SECONDS, _usual[0]) if _urgent else _usual[0])
