"""A standalone watcher is found by a notice file in Jupyter's runtime folder."""

from pathlib import Path

from jupyter_core.paths import jupyter_runtime_dir

NOTICES = "kerneldoctor-*.json"


def runtime_folder() -> Path:
    return Path(jupyter_runtime_dir())


def notice_of(kernel_id: str) -> Path:
    return runtime_folder() / NOTICES.replace("*", kernel_id)
