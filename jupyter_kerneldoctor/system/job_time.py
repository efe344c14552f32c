"""This module reads when the batch job that we run in will be ended. SLURM then sends SIGTERM to
each process of the job at once, so a kernel's variables have to be saved before that."""

import math
import os

_LEAD_SECONDS, _SLOW_DISK_BYTES_A_SECOND = 60, 50 << 20
_CLOCK_ERROR_SECONDS = 5
_LATEST_SECONDS = 120  # SLURM looks twice a minute, so a job that still runs was given more time.

_GIVEN = os.environ.get("SLURM_JOB_END_TIME", "")
_END = int(_GIVEN) if _GIVEN.isdecimal() else math.inf


def is_time_to_save(moment: float, size: int) -> bool:
    return _is_near_end(moment, _LEAD_SECONDS + size / _SLOW_DISK_BYTES_A_SECOND)


def is_end_of_job(signal: str | None, moment: float) -> bool:
    return signal == "SIGTERM" and _is_near_end(moment, _CLOCK_ERROR_SECONDS)


def _is_near_end(moment: float, lead: float) -> bool:
    return _END - lead < moment < _END + _LATEST_SECONDS
