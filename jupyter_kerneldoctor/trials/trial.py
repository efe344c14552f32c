"""What one trial is asked to do, and how it ended."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..model import Exit, Incident
from .limits import TrialLimits


@dataclass(frozen=True)
class Change:
    """What one experiment does differently."""

    first_cell: str = ""
    packages: str = ""  # a folder of other versions, which goes first on the import path
    prefix: str = ""  # a clone of the environment
    unset: tuple[str, ...] = ()  # environment variables
    hidden: tuple[str, ...] = ()  # files beside the notebook


@dataclass(frozen=True)
class Statement:
    number: int
    cell: int
    source: str
    is_fatal: bool = False
    is_endless: bool = False  # The user had to interrupt it.


@dataclass(frozen=True)
class TrialRequest:
    """With a `script`, plain Python runs that, and there is no kernel."""

    incident: Incident
    limits: TrialLimits
    scratch: str
    cwd: str
    variables: Mapping[str, str]
    are_variables_complete: bool  # They already hold what the kernelspec adds.
    statements: tuple[Statement, ...] = ()
    change: Change = Change()
    script: str | None = None


@dataclass(frozen=True)
class Raised:
    """`number` is the statement's, or -1 for the change's. The first line names the exception."""

    number: int
    traceback: str


@dataclass(frozen=True)
class Run:
    """`failed` means for a reason of ours: the trial says nothing about the user's code."""

    ending: Literal["same", "other", "overrun", "survived", "unstarted", "failed"]
    words: str = ""  # for another death, an overrun or a failure
    errors: tuple[Raised, ...] = ()
    reached: int = -1  # the last statement that began
    changed_files: tuple[str, ...] = ()  # the user's, which a real run would change
    exit: Exit = field(default_factory=Exit)  # of a script
