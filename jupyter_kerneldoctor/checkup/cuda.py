"""Compares the NVIDIA driver and libraries that a kernel would find with what its packages need."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ..model import Fix
from ..system.installs.disk import holds, names_in
from .cuda_builds import Build, Numbers, cuda_builds
from .results import Check, CheckStatus
from .target import Outcome, Target, release

MAX_SCANNED_BYTES = 1024 * 1024 * 1024

_OF_INTEREST = re.compile(r"libcud(?:art|nn)\.so\.[\d.]+|cud(?:art|nn)64_\d+\.dll|zlibwapi\.dll")


@dataclass(frozen=True)
class Machine:
    """`driver` is the newest CUDA that the driver runs. `files` maps names to paths."""

    windows: bool
    driver: Numbers | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    cudnn: Numbers | None = None
    cudnn_wants_zlib: bool = False


def check_cuda(target: Target, outcomes: Mapping[str, Outcome]) -> Iterator[Check]:
    for build in cuda_builds(target):
        machine = _look_around(target, build)
        torch = outcomes.get("torch") if build.bundled else None
        complaint = torch and torch.answer and torch.answer.get("cudnn_error")
        if machine is None:
            summary = "Loading the NVIDIA driver or cuDNN crashed or hung."
            yield Check("cuda", "warning", summary, fixes=(Fix("Check the driver.", "nvidia-smi"),))
        elif complaint and machine.driver:
            summary = f"{release(build.package)} loads a cuDNN that it was not built for."
            fix = Fix("Take the other cuDNN out of LD_LIBRARY_PATH, or out of PATH on Windows.")
            yield Check("cuda", "fault", summary, (str(complaint),), (fix,))
        else:
            yield from judge(build, machine)


def judge(build: Build, machine: Machine) -> list[Check]:
    needs = f"CUDA {_dotted(build.cuda)}"
    needs += f" and cuDNN {_dotted(build.cudnn)}" if build.cudnn else ""
    built = f"{release(build.package)} was built for {needs}"
    if machine.driver is None and not build.linked:
        return [Check("cuda", "ok", f"{built}. With no NVIDIA driver here, it uses the CPU.")]
    problems = []

    def report(
        status: CheckStatus, summary: str, fix: str, *evidence: str, id: str = "cuda"
    ) -> None:
        problems.append(Check(id, status, summary, evidence, (Fix(fix),)))

    # From CUDA 11, a driver runs every release of its own major version.
    least = build.cuda[:1] if build.cuda >= (11,) else build.cuda
    if machine.driver is None:
        report(
            "fault",
            f"{built}, and cannot be imported without an NVIDIA driver.",
            "Install the driver, or the CPU build of this package.",
        )
    elif machine.driver < least:
        report(
            "fault",
            f"{built}, but the driver only runs CUDA {_dotted(machine.driver)} and older.",
            f"Update the NVIDIA driver, or install a build for CUDA {_dotted(machine.driver)}.",
        )
    missing = [name for name in _needed(build, machine.windows) if name not in machine.files]
    if missing:
        # Plain `tensorflow` is also what people install who never meant to use the GPU.
        meant = build.linked or build.package.name.endswith("-gpu")
        others = [f"Found {path}" for name, path in machine.files.items() if "cud" in name]
        variable = "PATH" if machine.windows else "LD_LIBRARY_PATH"
        report(
            "fault" if meant else "warning",
            f"{built}, but cannot find {' or '.join(missing)}"
            + ("." if build.linked else ", so it will not use the GPU."),
            f"Install {needs} and add their folders to {variable}. A newer CUDA will not do.",
            *others[:6],
        )
    elif build.cudnn and machine.cudnn and machine.cudnn[:2] < build.cudnn:
        report(
            "fault",
            f"{built}, but finds the older cuDNN {_dotted(machine.cudnn)}.",
            f"Install cuDNN {_dotted(build.cudnn)} or a later {build.cudnn[0]}.x.",
        )
    if machine.cudnn_wants_zlib and "zlibwapi.dll" not in machine.files:
        report(
            "fault",
            "zlibwapi.dll is missing, so cuDNN will end the kernel at the first convolution.",
            "Put the 64-bit zlibwapi.dll from zlib beside cudnn64_8.dll, in a folder on PATH.",
            id="zlibwapi",
        )
    return problems or [Check("cuda", "ok", f"{built}, which fits this machine.")]


def _needed(build: Build, windows: bool) -> list[str]:
    if build.bundled:
        return []
    major, minor = (*build.cuda, 0)[:2]
    # The runtime's name held the minor version until 11, then kept 11.0, and dropped it in 12.
    ending = str(major) if major >= 12 else f"{major}.{0 if major == 11 else minor}"
    names = [f"cudart64_{ending.replace('.', '')}.dll" if windows else f"libcudart.so.{ending}"]
    if build.cudnn:
        names.append(
            f"cudnn64_{build.cudnn[0]}.dll" if windows else f"libcudnn.so.{build.cudnn[0]}"
        )
    return names


def _look_around(target: Target, build: Build) -> Machine | None:
    windows = target.runtime.os == "windows"
    files: dict[str, str] = {}
    for folder in _search_path(target, build, windows):
        for name in names_in(folder):
            if _OF_INTEREST.fullmatch(name.lower()):
                files.setdefault(name.lower(), os.path.join(folder, name))
    # A bare name leaves the search to the system's loader.
    driver = "nvcuda.dll" if windows else "libcuda.so.1"
    wanted = {name: files.get(name, name) for name in _needed(build, windows)}
    loaded = target.run("load_libraries", paths=[driver, *wanted.values()]).answer
    if loaded is None:
        return None
    files |= {name: path for name, path in wanted.items() if path in loaded}
    number = loaded.get(driver)
    cudnn = next((loaded.get(path) for name, path in wanted.items() if "cudnn" in name), None)
    cudnn_8 = files.get("cudnn64_8.dll") if build.bundled or "cudnn64_8.dll" in wanted else None
    return Machine(
        windows,
        (number // 1000, number % 1000 // 10) if number else None,
        files,
        cudnn_version(cudnn) if cudnn else None,
        bool(cudnn_8 and _wants_zlib(cudnn_8)),
    )


def cudnn_version(number: int) -> Numbers:
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return (major, *divmod(rest, 100))


def _search_path(target: Target, build: Build, windows: bool) -> list[str]:
    root, prefix = build.package.root, target.runtime.prefix or ""
    own = [os.path.join(root, "torch", "lib")] if build.bundled else []
    if windows:
        env = {name.upper(): value for name, value in target.env.items()}
        system = os.path.join(env.get("SYSTEMROOT", "C:\\Windows"), "System32")
        folders = [*own, prefix, system, *env.get("PATH", "").split(";")]
        folders.append(os.path.join(prefix, "Library", "bin"))
    else:
        wheels = os.path.join(root, "nvidia")
        folders = [*target.env.get("LD_LIBRARY_PATH", "").split(":"), *own]
        folders += [os.path.join(wheels, name, "lib") for name in names_in(wheels)]
        folders.append(os.path.join(prefix, "lib"))
    return [folder for folder in folders if folder]


def _wants_zlib(cudnn: str) -> bool:
    """Only some releases of cuDNN 8 need zlib, and those name it."""
    parts = (cudnn, os.path.join(os.path.dirname(cudnn), "cudnn_cnn_infer64_8.dll"))
    return any(holds(path, "zlibwapi.dll", MAX_SCANNED_BYTES) for path in parts)


def _dotted(numbers: Numbers) -> str:
    return ".".join(map(str, numbers))
