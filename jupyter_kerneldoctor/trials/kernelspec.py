"""Finds out how to start a kernel like the one that died."""

import contextlib
import os
import sys

from jupyter_client.kernelspec import KernelSpec, KernelSpecManager, NoSuchKernel

from ..model import Incident
from ..system.installs.runtime import describe_launch
from .refusal import NoTrials

PLAIN_ARGUMENTS = ("-m", "ipykernel_launcher", "-f", "{connection_file}")


def kernelspec_of(incident: Incident) -> KernelSpec:
    runtime = incident.runtime
    if not (runtime.cwd and os.path.isdir(runtime.cwd)):
        raise NoTrials(f"The kernel's folder is not there: {runtime.cwd}")
    if not (runtime.interpreter and os.path.exists(runtime.interpreter)):
        raise NoTrials(f"The kernel's Python is not there: {runtime.interpreter or 'not known'}")
    return kernelspec_for(runtime.interpreter, incident.kernel.name)


def kernelspec_for(interpreter: str, name: str | None) -> KernelSpec:
    """Return the kernelspec of that name if it still exists, with the Python that it ran."""
    spec = KernelSpec(argv=[sys.executable, *PLAIN_ARGUMENTS])
    with contextlib.suppress(NoSuchKernel, OSError, ValueError):
        spec = KernelSpecManager().get_kernel_spec(name or "?")
    program = spec.argv[0]  # A bare `python` meant the server's, which need not be ours.
    if program == "python" or describe_launch([program], os.environ, None, None).interpreter:
        spec.argv = [interpreter, *spec.argv[1:]]
    spec.language = "python"
    spec.metadata = {"kernel_provisioner": {"provisioner_name": "kerneldoctor"}}
    return spec
