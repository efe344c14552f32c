"""Stands in for IPython: the magics that change what later cells do, and shell commands."""

import builtins
import importlib.util
import os
import re
import runpy
import shlex
import subprocess
import sys
import timeit
from typing import Any
from unittest.mock import MagicMock

INSTALLS = re.compile(
    r"\b(pip[\d.x]*|conda|mamba|micromamba|uv|poetry|pixi|apt|apt-get|yum|dnf|apk|brew|npm|gem"
    r"|setup\.py)\b[^\n;|&]*\b(install|uninstall|add|remove|purge|update|upgrade|sync|create)\b"
)
ALIASES = ("pip", "conda", "mamba", "uv", "ls", "cat", "cp", "mv", "rm", "mkdir", "rmdir")


class Shell:
    def __init__(self, namespace: Any) -> None:
        self.user_ns = namespace
        self.previous_folder = os.getcwd()
        self.extras = {"get_ipython": lambda: self, "display": namespace["display"]}
        # For the cells alone: libraries should go on believing that there is no IPython.
        namespace["__builtins__"] = {**vars(builtins), **self.extras, "__import__": self.load}

    def __getattr__(self, name: str) -> Any:
        return MagicMock()

    def load(self, name: str, *arguments: Any, **options: Any) -> Any:
        if name.partition(".")[0] == "IPython":
            wanted = arguments[2] if len(arguments) > 2 else None
            if "get_ipython" in (wanted or ()) or not importlib.util.find_spec("IPython"):
                display = MagicMock(side_effect=self.extras["display"])
                return MagicMock(get_ipython=lambda: self, display=display)
        return __import__(name, *arguments, **options)

    def expand(self, text: str) -> str:
        def value(match: Any) -> str:
            try:
                return "$" if match[0] == "$$" else str(eval(match[1] or match[2], scope))
            except Exception:
                return str(match[0])

        frame: Any = sys._getframe()
        while frame.f_back and frame.f_globals is not self.user_ns:
            frame = frame.f_back
        scope = {**self.user_ns, **frame.f_locals}
        return re.sub(r"\$\$|\{([^{}]+)\}|\$(\w+)", value, text)

    def spawn(self, command: str, script: str = "", **options: Any) -> Any:
        if INSTALLS.search(command + "\n" + script):
            return self.skip(f"{command} (it installs or removes packages)")
        print("$", command, file=sys.stderr, flush=True)
        return subprocess.run(command, shell=True, input=script, text=True, **options).stdout

    def system(self, command: str) -> None:
        self.spawn(self.expand(command))

    def getoutput(self, command: str) -> Any:
        output = self.spawn(self.expand(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return (output or "").splitlines()

    def skip(self, what: str) -> None:
        print(f"--- skipped: {what}", file=sys.stderr)

    def magic(self, line: str) -> Any:
        name, _, rest = line.lstrip("%").partition(" ")
        return self.run_line_magic(name, rest)

    def run_line_magic(self, name: str, line: str) -> Any:
        if name == "timeit":
            return self.run_cell_magic(name, line, "")
        if name in ("time", "prun"):
            return exec(line, self.user_ns)
        if name in ALIASES:
            return self.system(f"{name} {line}")
        if name in ("sx", "system"):
            return self.getoutput(line)
        if name == "pwd":
            return os.getcwd()
        line = self.expand(line)
        if name == "cd":
            self.change_folder(re.sub(r"^-q +", "", line).strip("'\"").replace("\\ ", " "))
        elif name in ("env", "set_env"):
            key, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
            if not value:
                return os.environ.get(key) if key else dict(os.environ)
            os.environ[key] = value[0]
        elif name == "run":
            self.run_file(shlex.split(line, posix=os.name != "nt"))
        elif name == "matplotlib" and re.match("qt|tk|gtk|wx", line):
            importlib.import_module("matplotlib.pyplot").switch_backend(line + "agg")
        elif name == "xdel" or (name == "reset" and line in ("-f", "-sf")):
            for key in [line] if name == "xdel" else [k for k in self.user_ns if k[:2] != "__"]:
                self.user_ns.pop(key, None)
        else:
            self.skip(f"%{name} {line}")
        return None

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        if name == "timeit":
            line = re.sub(r"^(-[nrp] *\d+ *|-[tcqo]+\b *)*", "", line)
            statement, setup = (body, line or "pass") if body else (line, "pass")
            timeit.Timer(statement, setup, globals=self.user_ns).autorange()
        elif name in ("time", "prun", "capture"):
            exec(body, self.user_ns)
        elif name in ("writefile", "file"):
            words = shlex.split(self.expand(line), posix=os.name != "nt")
            mode = "a" if {"-a", "--append"} & set(words) else "w"
            path = next(word for word in words if word not in ("-a", "--append"))
            with open(os.path.expanduser(path), mode, encoding="utf-8") as file:
                file.write(body)
        elif name in ("bash", "sh", "python", "python3", "perl", "ruby", "script", "sx", "!"):
            program = {"script": line, "sx": "sh", "!": "sh"}.get(name, name)
            self.spawn(program, body)
        else:
            self.skip(f"%%{name} {line}")

    def change_folder(self, folder: str) -> None:
        target = self.previous_folder if folder == "-" else os.path.expanduser(folder or "~")
        self.previous_folder = os.getcwd()
        try:
            os.chdir(target)
        except OSError as error:
            print(error, file=sys.stderr)

    def run_file(self, words: Any) -> None:
        flags = []
        while words[0].startswith("-"):
            flags.append(words.pop(0))
        if words[0].endswith((".ipynb", ".ipy")):
            return self.skip(f"%run {words[0]}")
        known = {**self.extras, **(self.user_ns if "-i" in flags else {})}
        path = words[0] if os.path.exists(words[0]) else words[0] + ".py"
        argv, sys.argv = sys.argv, words
        sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
        try:
            if "-m" in flags:
                names = runpy.run_module(words[0], known, "__main__")
            else:
                # Not runpy.run_path, which would give the file's functions a copy of their globals.
                names = self.user_ns if "-i" in flags else known
                names.update(__name__="__main__", __file__=path)
                with open(path, "rb") as file:
                    code = compile(file.read(), path, "exec")
                try:
                    exec(code, names)
                except SystemExit as ending:
                    print(f"{path} exited: {ending.code}", file=sys.stderr)
            self.user_ns.update({key: value for key, value in names.items() if key[:2] != "__"})
        finally:
            sys.argv = argv
            del sys.path[0]
