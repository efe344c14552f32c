"""Runs every check on one kernelspec."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from jupyter_client.kernelspec import KernelSpec
from traitlets import TraitError

from ..diagnosis.catalogue import Catalogue
from ..model import Runtime
from ..system.installs.duplicates import runtime_copies
from ..system.installs.packages import Package
from .cpu import check_cpu, cpu_features
from .cuda import check_cuda
from .imports import COMPILED_PARTS, USUAL, check_import
from .installs import check_nightlies, check_pip_over_conda, check_releases
from .numpy_abi import built_for_numpy_1, check_numpy, is_mismatch
from .openmp import check_openmp
from .results import Check, KernelCheckup
from .shadowed_modules import check_shadowing
from .starting import start_kernel
from .target import Outcome, Target

_LOCAL_PROVISIONERS = (None, "local-provisioner", "kerneldoctor")


@dataclass(frozen=True)
class CheckupRunner:
    """`limit` is the seconds allowed to each child. `doing` and `found` hear of the progress."""

    cwd: str
    limit: float
    causes: Catalogue
    doing: Callable[[str], None]
    found: Callable[[Check], None]

    def check_kernel(self, name: str, source: str | KernelSpec) -> KernelCheckup:
        """`source` is a kernelspec, or its folder."""
        runtime, checks = self._begin(name, source)
        done: dict[tuple[str, str], Check] = {}
        for check in checks:
            if (key := (check.id, check.summary)) not in done:
                self.found(check)
                done[key] = check
        return KernelCheckup(name, runtime, tuple(done.values()))

    def _begin(self, name: str, source: str | KernelSpec) -> tuple[Runtime, Iterator[Check]]:
        try:
            spec = KernelSpec.from_resource_dir(source) if isinstance(source, str) else source
            provisioner = spec.metadata.get("kernel_provisioner", {}).get("provisioner_name")
            if provisioner not in _LOCAL_PROVISIONERS:
                summary = f"The provisioner {provisioner} starts this kernel, perhaps elsewhere."
                return Runtime(), iter([Check("start", "skipped", summary)])
            if not spec.argv or not all(isinstance(word, str) for word in spec.argv):
                raise ValueError("argv must be a list of strings, and not empty")
        except (OSError, ValueError, TypeError, AttributeError, TraitError) as error:
            summary = (
                f"{os.path.join(str(source), 'kernel.json')} is not a valid kernelspec: {error}"
            )
            return Runtime(), iter([Check("start", "fault", summary)])
        self.doing("starting the kernel")
        start = start_kernel(name, spec, self.cwd, self.limit, self.causes)
        target = Target(start.runtime, start.env, self.limit)
        return start.runtime, self._checks(start.check, target)

    def _checks(self, start: Check, target: Target) -> Iterator[Check]:
        yield start
        runtime = target.runtime
        if runtime.language != "python" and not runtime.interpreter:
            yield Check("packages", "skipped", "The other checks are for Python kernels.")
            return
        self.doing("listing the packages")
        survey = runtime.interpreter and target.run("survey", modules=list(USUAL)).answer
        # A kernel in a container may name an interpreter that is another one out here.
        if not survey or (
            start.status == "ok" and not survey["version"].startswith(runtime.version or "")
        ):
            yield Check("packages", "skipped", "The kernel's Python cannot be run on its own here.")
            return
        told = [clue.text for clue in start.diagnosis.evidence] if start.diagnosis else []
        for check in check_shadowing(target, started=start.status == "ok"):
            yield replace(check, same_as="start") if check.summary in told else check

        openmp = runtime_copies("openmp", None, runtime)
        paths = [copy.path for copy in openmp]
        outcomes: dict[str, Outcome] = {}
        tried: dict[Package, list[Outcome]] = {}
        for module in survey["found"]:
            self.doing(f"importing {module}")
            parts = COMPILED_PARTS.get(module, [module])
            outcome = outcomes[module] = target.run(
                "import_modules", modules=parts, libraries=paths
            )
            package = target.first_of(*USUAL[module])
            check = check_import(module, package, outcome, target, self.causes)
            if package:
                tried[package] = [outcome]
            is_numpys = package and check.status == "fault" and "numpy" in target.packages
            yield replace(check, same_as="numpy") if is_numpys and is_mismatch(outcome) else check

        self.doing("comparing packages with numpy")
        suspects = built_for_numpy_1(target)
        for module, package in suspects.items():
            self.doing(f"importing {module}")
            outcome = target.run("import_modules", modules=[module], libraries=[])
            tried.setdefault(package, []).append(outcome)
        yield from check_numpy(target, tried, list(suspects.values()))
        self.doing("looking at OpenMP, conda, the processor and CUDA")
        yield from check_openmp(target, openmp, outcomes)
        yield from check_pip_over_conda(target)
        yield from check_cpu(target, survey["machine"], cpu_features(), outcomes)
        yield from check_cuda(target, outcomes)
        yield from check_releases(target)
        yield from check_nightlies(target)
