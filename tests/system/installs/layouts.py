"""Environments laid out on disk as pip and conda leave them."""

import json
from pathlib import Path


def write(path, content=""):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def pip_install(site, name, version, files, installer="pip", requires=()):
    """`files` is a list of names, or maps names to their content."""
    for file in files:
        write(site / file, files[file] if isinstance(files, dict) else "")
    record = site / f"{name}-{version}.dist-info"
    rows = (f'"{file}",sha256=x,1' if "," in file else f"{file},sha256=x,1" for file in files)
    write(record / "RECORD", "\r\n".join(rows))
    write(record / "INSTALLER", f"{installer}\n")
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    write(record / "METADATA", "\n".join(headers) + "\n\nRequires-Dist: numpy==0 is prose")


def conda_install(prefix, name, version, files):
    for file in files:
        if not (prefix / file).exists():
            write(prefix / file)
    record = {"files": list(files), "name": name, "paths_data": {"paths": []}, "version": version}
    write(prefix / "conda-meta" / f"{name}-{version}-h0_0.json", json.dumps(record, indent=2))
