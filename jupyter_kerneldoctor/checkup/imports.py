"""Imports each compiled package in a process of its own."""

import re
from collections.abc import Mapping
from dataclasses import replace

from ..diagnosis.catalogue import Catalogue
from ..diagnosis.engine import diagnose, diagnose_error
from ..model import Diagnosis, Evidence, Fix
from ..system.child_process import describe_exit, last_lines
from ..system.installs.packages import Package
from .results import Check, fixes_from
from .target import Outcome, Target, release

TENSORFLOWS = (
    *("tensorflow-gpu", "tf-nightly-gpu", "tf-nightly", "tensorflow", "tensorflow-cpu"),
    *("tf-nightly-cpu", "tensorflow-intel", "tensorflow-macos", "tensorflow-rocm"),
)
_SAME_NAME = """numpy scipy pandas matplotlib pyarrow polars numba numexpr bottleneck h5py tables
statsmodels xgboost lightgbm catboost torch torchvision torchaudio jaxlib onnxruntime shapely pyproj
rasterio spacy gensim duckdb"""
# The module to import, and the packages that may have brought it.
USUAL: Mapping[str, tuple[str, ...]] = {
    **{name: (name,) for name in _SAME_NAME.split()},
    "sklearn": ("scikit-learn",),
    "skimage": ("scikit-image",),
    "PIL": ("pillow",),
    "cv2": ("opencv-python", "opencv-python-headless", "opencv-contrib-python"),
    "netCDF4": ("netcdf4",),
    "faiss": ("faiss-cpu", "faiss-gpu", "faiss"),
    "tensorflow": TENSORFLOWS,
}
# These load their compiled parts only when one of them is asked for.
COMPILED_PARTS: Mapping[str, list[str]] = {
    "scipy": ["scipy.linalg", "scipy.sparse", "scipy.special"],
    "matplotlib": ["matplotlib.transforms"],
    "skimage": ["skimage.measure"],
    "PIL": ["PIL.Image"],
    "statsmodels": ["statsmodels.api"],
}


def check_import(
    module: str, package: Package | None, outcome: Outcome, target: Target, causes: Catalogue
) -> Check:
    name = release(package) if package else module
    check = f"import:{module}"
    if imported(outcome):
        return Check(check, "ok", f"{name} imports.")
    evidence = Evidence(outcome.output, runtime=target.runtime, packages=target.installed)
    if outcome.answer is not None:
        exception = str(outcome.answer["exception"])
        evidence = replace(evidence, exception=exception)
        summary, clues = f"{name} cannot be imported.", _error_line(exception)
        diagnosis = diagnose_error(evidence, causes)
    elif outcome.ending is not None:
        diagnosis = diagnose(replace(evidence, exit=outcome.ending), causes)
        summary = f"Importing {name} ends the process with {describe_exit(outcome.ending)}."
        clues = tuple(clue.text for clue in diagnosis.evidence if clue.source != "exit")
    else:
        # A first import from a slow disk can take minutes, so this proves nothing.
        summary = f"{name} was still importing after {target.limit:g} s."
        fix = Fix("Run the checkup again with a longer --timeout.")
        return Check(check, "warning", summary, last_lines(outcome.output), (fix,))
    if diagnosis and diagnosis.category != "unknown":
        clues = (*clues, diagnosis.explanation)
    return Check(check, "fault", summary, clues, _fixes(package, diagnosis, target), diagnosis)


def imported(outcome: Outcome) -> bool:
    return outcome.answer is not None and "exception" not in outcome.answer


def said(outcome: Outcome) -> str:
    return f"{outcome.output}\n{(outcome.answer or {}).get('exception', '')}"


def _error_line(traceback: str) -> tuple[str, ...]:
    """Find the error, which numpy and TensorFlow follow with paragraphs of advice."""
    errors = re.findall(r"^(?:[\w.]*(?:Error|Exception)|Original error was): \S.*", traceback, re.M)
    return last_lines(errors[-1] if errors else traceback)


def _fixes(package: Package | None, diagnosis: Diagnosis | None, target: Target) -> tuple[Fix, ...]:
    # Advice on the other causes is about what a cell did, and no cell has run here.
    about_the_environment = (
        "binary-mismatch",
        "missing-library",
        "runtime-conflict",
        "cpu-instruction",
    )
    if diagnosis and diagnosis.category in about_the_environment:
        return fixes_from(diagnosis)
    # The last release of tensorflow-gpu is an empty package that refuses to install.
    if package is None or package.name == "tensorflow-gpu":
        return ()
    return (Fix(f"Upgrade {package.name}, with what it needs.", target.upgrade(package)),)
