"""This module chooses how a save's files are kept to their user on this system."""

import sys

if sys.platform == "win32":
    from . import private_windows as private
else:
    from . import private_posix as private

__all__ = ["private"]
