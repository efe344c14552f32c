"""This module recognises compiled code that was built for numpy 1 alone."""

from .disk import words_in

MAX_SCANNED_BYTES = 256 * 1024 * 1024  # of each file
_API, _OLD, _NEW = "_ARRAY_API", "numpy.core.", "numpy._core"


def knows_only_numpy_1(path: str) -> bool:
    """Look for the name of the module that holds numpy's C API, which numpy 2 changed."""
    return words_in(path, (_API, _OLD, _NEW), MAX_SCANNED_BYTES) == {_API, _OLD}
