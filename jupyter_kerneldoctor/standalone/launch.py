"""This module describes a standalone kernel's launch from its command line."""

import json
import os
import re
import uuid
from collections.abc import Mapping, Sequence

from ..monitor.state.events import Sees
from ..monitor.state.snapshot import Launch
from ..serial import Json
from ..system.installs.disk import read_text
from ..system.installs.runtime import describe_launch
from .command import connection_file_in, language_of

_LONGEST_CONNECTION_FILE = 64_000


def describe(argv: Sequence[str], env: Mapping[str, str], cwd: str, may_hold: bool) -> Launch:
    name = os.path.basename(connection_file_in(argv) or "")
    named = re.fullmatch(r"kernel-([\w-]{1,64})\.json", name, re.ASCII)
    notebook = env.get("JPY_SESSION_NAME", "")
    runtime = describe_launch(argv, env, cwd, language_of(argv))
    return Launch(
        named[1] if named else str(uuid.uuid4()),
        None,
        runtime,
        Sees.START | Sees.OUTPUT,
        notebook=notebook if notebook.endswith(".ipynb") else None,
        memory_limit_variable=env.get("MEM_LIMIT"),
        expects_probe=runtime.language == "python",
        may_hold=may_hold,
        is_standalone=True,
        has_server=False,
    )


def read_connection(path: str) -> Json | None:
    """Return the connection file's content, or None until the kernel has chosen its ports."""
    try:
        connection = dict(json.loads(read_text(path, _LONGEST_CONNECTION_FILE) or ""))
    except (ValueError, TypeError):
        return None
    return connection if connection.get("iopub_port") else None
