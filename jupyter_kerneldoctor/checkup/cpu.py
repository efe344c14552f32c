"""Finds packages whose wheels use instructions that this processor lacks."""

import ctypes
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping

from ..model import Fix
from ..system.installs.disk import read_text
from .imports import USUAL, imported
from .results import Check
from .target import Outcome, Target, release, version_of

# The module, the first release whose wheels need the feature, the feature, and a way out.
_NEEDS = (
    ("tensorflow", (1, 6), "avx", "Use a TensorFlow that was built without AVX."),
    ("jaxlib", (0,), "avx", "Build jaxlib from source on this machine."),
    ("polars", (0, 20), "avx2", "Install the build of polars that is made for older processors."),
    ("numpy", (2, 4), "sse4_2", "Install a numpy older than 2.4."),
)
_X86 = ("x86_64", "amd64")


def check_cpu(
    target: Target, machine: str, features: frozenset[str] | None, outcomes: Mapping[str, Outcome]
) -> Iterator[Check]:
    """`machine` is the interpreter's, which under Rosetta is not the computer's."""
    if machine.lower() not in _X86:
        return
    if features is None:
        yield Check("cpu", "skipped", "This system does not list its processor's features.")
        return
    problems = []
    for module, since, feature, advice in _NEEDS:
        package = target.first_of(*USUAL[module])
        version = package and version_of(package)
        if not package or not version or version.release < since or feature in features:
            continue
        # Only the wheels on PyPI are known to need these.
        if package.installer == "conda" or f"{module}-runtime-compat" in target.packages:
            continue
        failed = module in outcomes and not imported(outcomes[module])
        name = feature.upper().replace("_", ".")
        summary = f"The usual builds of {release(package)} need {name}, which this processor lacks."
        host = Fix("In a virtual machine or an emulator, turn on the host's processor features.")
        problems.append(
            Check("cpu", "fault" if failed else "warning", summary, (), (Fix(advice), host))
        )
    yield from problems or [
        Check("cpu", "ok", "No package is known to need more than this processor has.")
    ]


def cpu_features() -> frozenset[str] | None:
    if sys.platform == "win32":
        present = ctypes.WinDLL("kernel32").IsProcessorFeaturePresent
        numbers = {"sse4_2": 38, "avx": 39, "avx2": 40}
        # Older Windows knows none of these numbers, and answers no to each.
        return frozenset(name for name, number in numbers.items() if present(number)) or None
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "machdep.cpu.features", "machdep.cpu.leaf7_features"]
        try:
            listing = subprocess.run(command, capture_output=True, text=True, timeout=10).stdout
        except (OSError, subprocess.TimeoutExpired):
            return None
        return parse_features(listing)
    return parse_features(read_text("/proc/cpuinfo", 16384))


def parse_features(listing: str) -> frozenset[str] | None:
    """Read the features in /proc/cpuinfo or macOS's sysctl, and give them Linux's names."""
    lines = re.findall(r"^(?:flags|machdep\.cpu\.\w*features)\s*:(.*)", listing, re.MULTILINE)
    words = " ".join(lines).lower().replace("avx1.0", "avx").replace(".", "_").split()
    return frozenset(words) or None
