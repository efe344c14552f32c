"""Keeps the message of an exception out of the log, since it may quote a kernel's text."""

import logging
import re
import traceback

from .. import containment

_FRAME = re.compile(r'  File "[^"]*", line \d+(?:, in \S+)?')
_TYPE = re.compile(r"[\w.<>]+(?=:|$)")


def leave_out_messages(logger: "logging.Logger | logging.LoggerAdapter[logging.Logger]") -> None:
    """Make our failures in this log show only their frames and the type of their exception."""
    while isinstance(logger, logging.LoggerAdapter):
        logger = logger.logger
    logger.addFilter(_without_messages)


def _without_messages(record: logging.LogRecord) -> bool:
    if record.module != containment.__name__.rpartition(".")[2]:
        return True
    # A traceback from the probe comes as text.
    record.args = tuple(
        _outline(each) if isinstance(each, str) and "\n" in each else each
        for each in record.args or ()
    )
    if record.exc_info and (error := record.exc_info[1]):
        frames = "".join(traceback.format_tb(error.__traceback__))
        record.msg = record.getMessage() + _outline(frames + type(error).__name__)
        record.args, record.exc_info = (), None
    return True


def _outline(text: str) -> str:
    """Leave out the lines of source too, since a frame can be in a cell."""
    lines, follows_frame = ["", "Traceback (most recent call last):"], False
    for line in text.splitlines():
        if _FRAME.fullmatch(line):
            lines.append(line)
            follows_frame = True
        elif follows_frame and not line.startswith(" "):
            lines += _TYPE.findall(line.partition(" ")[0])[:1]
            follows_frame = False
    return "\n".join(lines)
