"""Finds the CUDA and cuDNN that the installed TensorFlow and PyTorch were built for.

This reads their files, because a mismatch is just what keeps them from importing."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..system.installs.disk import read_text
from ..system.installs.packages import Package
from .imports import TENSORFLOWS
from .target import Target, version_of

Numbers = tuple[int, ...]

# From the tested build configurations at https://www.tensorflow.org/install/source#gpu:
# the last release of each run, its CUDA, and its cuDNN.
_TENSORFLOW_TABLE = (
    ((1, 2), (8, 0), (5, 1)),
    ((1, 4), (8, 0), (6,)),
    ((1, 12), (9, 0), (7,)),
    ((1, 14), (10, 0), (7, 4)),
    ((2, 0), (10, 0), (7, 6)),  # The table says 7.4, but the wheels refuse it.
    ((2, 3), (10, 1), (7, 6)),
    ((2, 4), (11, 0), (8, 0)),
    ((2, 10), (11, 2), (8, 1)),
)
_BUILD_INFO = "python/platform/build_info.py"


@dataclass(frozen=True)
class Build:
    """A `bundled` build brings its libraries. A `linked` one cannot be imported without them."""

    package: Package
    cuda: Numbers
    cudnn: Numbers | None = None
    bundled: bool = False
    linked: bool = False


def cuda_builds(target: Target) -> Iterator[Build]:
    tensorflow, torch = target.first_of(*TENSORFLOWS), target.first_of("torch")
    if tensorflow and target.runtime.os != "macos" and (build := _tensorflow(tensorflow)):
        yield build
    if torch:
        text = read_text(os.path.join(torch.root, "torch", "version.py"), 16384)
        if cuda := re.search(r"""^cuda\b[^=\n]*= *['"](\d+)\.(\d+)""", text, re.MULTILINE):
            yield Build(torch, (int(cuda[1]), int(cuda[2])), bundled=True)


def _tensorflow(package: Package) -> Build | None:
    folders = ("tensorflow", "tensorflow_core")
    text = "".join(read_text(os.path.join(package.root, f, _BUILD_INFO), 65536) for f in folders)
    version = version_of(package)
    series = version.release[:2] if version else (99,)
    stated = _setting(text, "is_cuda_build")
    if stated != "True" and (stated or not package.name.endswith("-gpu")):
        return None
    cuda, cudnn = (
        _numbers(_setting(text, "cuda_version")),
        _numbers(_setting(text, "cudnn_version")),
    )
    row = next((row for row in _TENSORFLOW_TABLE if series <= row[0]), None)
    # conda builds each release for several CUDAs, so the table is about the wheels alone.
    if row and package.installer == "pip" and cuda in (None, row[1]):
        cuda = row[1]
        cudnn = row[2] if cudnn in (None, row[2][:1]) else cudnn
    return Build(package, cuda, cudnn, linked=series <= (1, 13)) if cuda else None


def _setting(text: str, name: str) -> str:
    """Up to 2.2 the file assigns `cuda_version_number`. Later it fills a dictionary."""
    found = re.search(rf"""\b{name}(?:_number)?['"]? *[=,:] *['"]?([\w.]+)""", text)
    return found[1] if found else ""


def _numbers(text: str) -> Numbers | None:
    # Builds for Windows give the ending of the DLL's name: 64_112 is 11.2, and 64_8 is 8.
    if dll := re.fullmatch(r"64_(\d{1,3})", text):
        digits = dll[1]
        is_major = len(digits) == 1 or (len(digits) == 2 and digits[0] == "1")
        return (int(digits),) if is_major else (int(digits[:-1]), int(digits[-1]))
    dotted = re.match(r"(\d{1,3})(?:\.(\d{1,3}))?", text)
    return tuple(int(part) for part in dotted.groups() if part) if dotted else None
