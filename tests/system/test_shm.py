import mmap

import psutil

from jupyter_kerneldoctor.system.memory.shm import leftovers_in_shm


def test_only_files_that_no_process_uses_are_leftovers(shared_memory, monkeypatch):
    shared_memory.mkdir()
    for name, size in {"left": 2 << 20, "open": 3 << 20, "mapped": 3 << 20}.items():
        (shared_memory / name).write_bytes(b"x" * size)
    usage = psutil.disk_usage(str(shared_memory))._replace(used=8 << 20)
    monkeypatch.setattr(psutil, "disk_usage", lambda _: usage)  # Other tests write there too.
    with open(shared_memory / "mapped", "r+b") as file:
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping, open(shared_memory / "open"):
        found = leftovers_in_shm(str(shared_memory))
        assert found.details == {"file": str(shared_memory / "left"), "leftover_size": "2 MB"}
        (shared_memory / "left").unlink()
        assert leftovers_in_shm(str(shared_memory)) is None
