"""Starts a kernel as Jupyter would, and asks it where it really runs."""

import ast
import contextlib
import errno
import json
import os
import queue
import secrets
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from string import Template
from typing import Any

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.connect import write_connection_file
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from ..diagnosis.catalogue import Catalogue
from ..diagnosis.engine import diagnose
from ..model import Evidence, Finding, Runtime
from ..standalone.inside.split import WATCHED_VARIABLE
from ..system.child_process import Child, describe_exit, last_lines
from ..system.installs.inventory import inventory
from ..system.installs.managers import with_managers
from ..system.installs.runtime import describe_launch
from ..system.installs.shadowing import find_shadowing
from .results import Check, fixes_from

POLL_SECONDS = 0.1
SHUTDOWN_SECONDS = 3.0

# A wrapper script may pick the interpreter and set the library path, so only the kernel knows.
_QUESTION = (
    "(lambda sys, os, json: json.dumps([sys.executable, '%d.%d.%d' % sys.version_info[:3],"
    " sys.prefix, [str(entry) for entry in sys.path], dict(os.environ)]))"
    "(*map(__import__, ['sys', 'os', 'json']))"
)


@dataclass(frozen=True)
class Start:
    check: Check
    runtime: Runtime
    env: Mapping[str, str]


def start_kernel(name: str, spec: KernelSpec, cwd: str, limit: float, causes: Catalogue) -> Start:
    env = dict(os.environ)
    env |= {key: Template(str(text)).safe_substitute(os.environ) for key, text in spec.env.items()}
    # Should we be killed, ipykernel follows. On Windows the variable holds a handle instead.
    env[WATCHED_VARIABLE] = "1"  # Under `enable`, a trial would be filed as a death.
    env.pop("JPY_PARENT_PID", None)
    if os.name != "nt":
        env["JPY_PARENT_PID"] = str(os.getpid())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        file = os.path.join(folder, "connection.json")
        write_connection_file(file, ip="127.0.0.1", key=secrets.token_hex(16).encode())
        argv = _command(name, spec, file)
        runtime = with_managers(describe_launch(argv, env, cwd, spec.language.lower() or None))
        try:
            child = Child(argv, env, cwd)
        except (OSError, ValueError) as error:
            return Start(_not_launched(argv[0], error, runtime, causes), runtime, env)
        client = BlockingKernelClient(connection_file=file)
        with child, contextlib.ExitStack() as cleanup:
            client.load_connection_file()
            cleanup.callback(client.stop_channels)
            client.start_channels(iopub=False, stdin=False, hb=False)
            deadline = time.monotonic() + limit
            if info := _reply(client, client.kernel_info(), child, deadline):
                if info.get("implementation") == "ipython":
                    asking = client.execute("", silent=True, user_expressions={"it": _QUESTION})
                    runtime, env = _told(_reply(client, asking, child, deadline), runtime, env)
                client.shutdown()
                child.wait(SHUTDOWN_SECONDS)
                return Start(Check("start", "ok", "The kernel starts and answers."), runtime, env)
            ending = child.wait(0)
    if ending is None:
        summary = f"The kernel did not answer within {limit:g} s."
        return Start(Check("start", "fault", summary, last_lines(child.output, 3)), runtime, env)
    findings = tuple(find_shadowing(runtime, child.output))
    evidence = Evidence(child.output, exit=ending, phase="startup", runtime=runtime)
    clues = (f"It ended with {describe_exit(ending)}.", *last_lines(child.output))
    return Start(_failed(replace(evidence, findings=findings), clues, causes), runtime, env)


def _command(name: str, spec: KernelSpec, connection_file: str) -> list[str]:
    manager = KernelManager(kernel_name=name)
    manager._kernel_spec = spec
    manager.connection_file = connection_file
    return manager.format_kernel_cmd()


def _reply(client: BlockingKernelClient, request: str, child: Child, deadline: float) -> Any:
    while time.monotonic() < deadline and child.wait(0) is None:
        with contextlib.suppress(queue.Empty, ValueError):
            message = client.get_shell_msg(timeout=POLL_SECONDS)
            if message["parent_header"].get("msg_id") == request:
                return message["content"]
    return None


def _told(reply: Any, runtime: Runtime, env: dict[str, str]) -> tuple[Runtime, dict[str, str]]:
    try:
        text = reply["user_expressions"]["it"]["data"]["text/plain"]
        interpreter, version, prefix, path, env = json.loads(ast.literal_eval(text))
    except (KeyError, TypeError, ValueError, SyntaxError):
        return runtime, env
    runtime = replace(runtime, interpreter=interpreter, version=version, prefix=prefix)
    return with_managers(replace(runtime, import_path=tuple(path))), env


def _not_launched(program: str, error: Exception, runtime: Runtime, causes: Catalogue) -> Check:
    code = errno.errorcode.get(getattr(error, "errno", None) or 0, "EINVAL")
    text = f"{program} could not be started: {getattr(error, 'strerror', None) or error}."
    finding = Finding("launch-failed", text, {"error": code, "program": program})
    return _failed(Evidence(phase="startup", runtime=runtime, findings=(finding,)), (text,), causes)


def _failed(evidence: Evidence, clues: tuple[str, ...], causes: Catalogue) -> Check:
    diagnosis = diagnose(replace(evidence, packages=inventory(evidence.runtime)), causes)
    if diagnosis.category == "unknown":
        # The general advice is about cells, and none has run.
        return Check("start", "fault", "The kernel does not start.", clues)
    return Check("start", "fault", diagnosis.summary, clues, fixes_from(diagnosis), diagnosis)
