"""Throw-away environments, each made and kept by a real package manager."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.environments import conda_environment

MANAGERS = ("pip", "uv", "uv-project", "poetry", "conda", "mamba", "micromamba", "pixi")
OF_CONDA = ("conda", "mamba", "micromamba", "pixi")
PYPROJECT = """\
[project]
name = "analysis"
version = "1"
requires-python = "=={}.*"
dependencies = []

[tool.poetry]
package-mode = false
"""


class Managed:
    """`variables` are for a server or a terminal that has this manager on its PATH."""

    def __init__(self, manager, folder, packages, python="3.11"):
        self.manager, self.folder, self.prefix = manager, Path(folder), Path(folder) / ".venv"
        (tools := self.folder.parent / "tools").mkdir(exist_ok=True)
        if manager in ("conda", "mamba", "pixi", "poetry"):
            managers = conda_environment("conda", "mamba", "pixi", "poetry")
            (tools / manager).symlink_to(managers / "bin" / manager)
        path = [tools, Path(sys.executable).parent, os.environ["PATH"]]
        self.variables = {
            "PATH": os.pathsep.join(map(str, path)),
            "CONDA_CHANNELS": "conda-forge",
            "CONDA_REGISTER_ENVS": "false",
            "MAMBA_REGISTER_ENVS": "false",
            "POETRY_VIRTUALENVS_IN_PROJECT": "true",
            "POETRY_KEYRING_ENABLED": "false",
            "PIXI_TLS_ROOT_CERTS": "system",
        }
        if certificates := os.environ.get("SSL_CERT_FILE"):  # mamba would use only its own.
            self.variables["MAMBA_SSL_VERIFY"] = certificates
        self._make(list(packages), python)

    @property
    def python(self):
        return self.prefix / "bin" / "python"

    def run(self, command):
        """Runs a list of words, or pastes a line. Whatever it asks is answered with yes."""
        result = subprocess.run(
            command,
            shell=isinstance(command, str),
            env={**os.environ, **self.variables},
            cwd=self.folder,
            input="y\n" * 3,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, f"{command}\n{result.stdout[-2000:]}{result.stderr[-2000:]}"
        return result.stdout

    def pip_install(self, *requirements):
        """Installs behind the manager's back."""
        uv = ["uv", "pip", "install", "--compile-bytecode", "--python", self.python]
        pip = [self.python, "-m", "pip", "install"]
        self.run([*(uv if self.manager.startswith("uv") else pip), *requirements])

    def sync(self):
        """Does what the project's next run would do."""
        next_run = {
            "uv-project": ["uv", "run", "python", "-V"],
            "poetry": ["poetry", "install"],
            "pixi": ["pixi", "run", "python", "-V"],
        }
        if self.manager in next_run:
            self.run(next_run[self.manager])

    def _make(self, packages, python):
        manager = self.manager
        if manager == "pixi":
            self.prefix = self.folder / ".pixi" / "envs" / "default"
            self.run(["pixi", "init", "--channel", "conda-forge"])
            # pixi would ask a service of its own for PyPI's names of conda's packages.
            (names := self.folder / "names.json").write_text("{}")
            manifest, own = self.folder / "pixi.toml", f'conda-pypi-map.conda-forge = "{names}"'
            manifest.write_text(manifest.read_text().replace("channels =", f"{own}\nchannels ="))
            self.run(["pixi", "add", f"python={python}", *packages])
        elif manager in OF_CONDA:
            create = [manager, "create", "-qy", "-p", self.prefix, "-c", "conda-forge"]
            self.run([*create, f"python={python}", "pip", *packages])
        elif manager in ("pip", "uv"):
            self.run(["uv", "venv", *["--seed"] * (manager == "pip"), "-p", _python(python)])
            self.run(["uv", "pip", "install", "--compile-bytecode", "-p", self.python, *packages])
        else:
            (self.folder / "pyproject.toml").write_text(PYPROJECT.format(python))
            if manager == "poetry":
                self.run(["poetry", "env", "use", _python(python)])
            chosen = ["--python", _python(python)] * (manager != "poetry")
            self.run([manager.removesuffix("-project"), "add", *chosen, *packages])


def _python(version):
    built = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    if not (found := built[-1] if built else shutil.which(f"python{version}")):
        return str(conda_environment(f"python={version}") / "bin" / "python")
    return str(found)
