"""A real venv whose packages come from a folder of wheels that the test writes."""

import subprocess
import sys
import sysconfig

from tests.trials.helpers import write_wheel

BROKEN = "import ctypes\ndef read(): ctypes.string_at(0)"
SOUND = "def read(): pass"


class OwnIndex:
    """`releases` maps each package to its sources by version. The kernelspec is called `env`."""

    def __init__(self, home, releases, installer="uv"):
        self.home, self.wheels, self.prefix = home, home.path / "wheels", home.path / "env"
        self.wheels.mkdir()
        for name, sources in releases.items():
            for version, source in sources.items():
                write_wheel(self.wheels, name, version, source)
        self.offline = {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
        links = dict.fromkeys(("PIP_FIND_LINKS", "UV_FIND_LINKS"), str(self.wheels))
        self.variables, self.python = self.offline | links, self.prefix / "bin" / "python"
        maker = (
            f"{sys.executable} -m venv" if installer == "pip" else f"uv venv -p {sys.executable}"
        )
        self.paste(f"{maker} {self.prefix}")
        (site,) = self.prefix.glob("lib/*/site-packages")
        (site / "ipykernel.pth").write_text(sysconfig.get_path("purelib"))
        home.add_kernelspec("env", python=self.python)

    def install(self, *requirements):
        self.paste(f"uv pip install --python {self.python} {' '.join(requirements)}")

    def paste(self, command):
        env = self.home.env(**self.variables)
        subprocess.run(command, shell=True, check=True, env=env, cwd=self.home.root)
