"""`jupyter kerneldoctor` picks the command, and imports only that one."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from ..version import __version__
from .terminal import CommandError, print_error

# Each module has run(arguments), which returns the exit status, and most have add_arguments.
COMMANDS = {
    "status": ("status", "show running servers, their kernels, and recent deaths"),
    "list": ("listing", "list stored incidents"),
    "show": ("show", "show one incident in full"),
    "stack": ("stack", "show what a busy kernel is doing"),
    "restore": ("restore", "bring a crashed kernel's variables back"),
    "enable": ("enable", "watch all your IPython kernels, in VS Code or any other editor"),
    "disable": ("disable", "undo `enable`"),
    "run": ("run", "run a kernel's command under watch, with no server"),
    "explain": ("explain", "diagnose a saved or pasted log"),
    "report": ("report", "print a redacted bug report in Markdown"),
    "script": ("script", "print the cells that a dead kernel ran, as one script"),
    "minimize": ("minimize", "find the shortest script that dies the same way"),
    "find-fix": ("find_fix", "run the crash again with each remedy, until one works"),
    "summary": ("summary", "count causes, packages and images in the logs of a hub's servers"),
    "checkup": ("checkup", "look for trouble in a kernel's environment before it crashes"),
    "selftest": ("selftest", "crash throw-away kernels, to see what works on this machine"),
    "causes": ("causes", "list the known causes"),
    "clear": ("clear", "delete stored incidents"),
    "demo": ("demo", "open JupyterLab on a notebook whose cells kill the kernel"),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="jupyter kerneldoctor", description="Find out why a Jupyter kernel died."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, (module_name, purpose) in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose)
        if words[:1] == [name]:
            module = importlib.import_module(f"{__package__}.{module_name}")
            if hasattr(module, "add_arguments"):
                module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    if "run" not in arguments:
        parser.print_help()
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except CommandError as error:
        print_error(str(error))
        return error.status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # As in `| head`. Python flushes once more at exit, so give it somewhere to write.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
