"""A program that runs a command in namespaces of its own, as bubblewrap would.

Its arguments are a file of JSON that holds `mounts`, `root` and `network`, and then the command.
"""

import fcntl
import json
import os
import signal
import socket
import struct
import sys
from pathlib import Path

from .linux import call, drop_capabilities, end_with_parent, harmless_devices, shell_status

_NEW_MOUNTS, _NEW_IPC, _NEW_USER = 0x20000, 0x8000000, 0x10000000
_NEW_PROCESSES, _NEW_NETWORK = 0x20000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE, _DETACH = 0x1000, 0x4000, 0x40000, 2
_MOUNT_SETATTR, _CURRENT_FOLDER, _WHOLE_TREE, _READ_ONLY = 442, -100, 0x8000, 1
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41, "riscv64": 41, "ppc64le": 203, "s390x": 217}
_SET_INTERFACE_FLAGS, _INTERFACE_UP = 0x8914, 1
_DEVICE_LINKS = {
    "ptmx": "pts/ptmx",
    "fd": "/proc/self/fd",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
}


def main() -> None:
    settings, command = json.loads(Path(sys.argv[1]).read_bytes()), sys.argv[2:]
    users_sockets = Path("/proc/net/unix").read_text(errors="replace")
    _enter_namespaces(settings["network"])
    end_with_parent(signal.SIGKILL)
    if first := os.fork():
        sys.exit(shell_status(os.waitpid(first, 0)[1]))
    # This is now process 1. When it ends, Linux kills every other process of the namespace.
    end_with_parent(signal.SIGKILL)
    _change_root(settings["root"], settings["mounts"], users_sockets)
    if not settings["network"]:
        with socket.socket() as any_socket:
            request = struct.pack("16sh22x", b"lo", _INTERFACE_UP)
            fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, request)
    drop_capabilities()
    child = os.posix_spawn(command[0], command, os.environ)
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(shell_status(ended[1]))


def _enter_namespaces(has_network: bool) -> None:
    """Only a process outside can give root the ids of all users, so a child writes the maps."""
    pid, (waiting, go) = os.getpid(), os.pipe()
    if not (mapper := os.fork()):
        os.close(go)
        if os.read(waiting, 1):
            _map_ids(pid)
        os._exit(0)
    flags = _NEW_USER | _NEW_MOUNTS | _NEW_IPC | _NEW_PROCESSES
    call("unshare", flags if has_network else flags | _NEW_NETWORK)
    os.write(go, b".")
    if os.waitpid(mapper, 0)[1]:
        raise OSError("the namespace could not be given the user's id")


def _map_ids(pid: int) -> None:
    Path(f"/proc/{pid}/setgroups").write_text("deny")
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        ranges = map(str.split, Path(f"/proc/self/{name}").read_text().splitlines())
        everyone = "".join(f"{first} {first} {count}\n" for first, _, count in ranges)
        try:
            Path(f"/proc/{pid}/{name}").write_text(everyone)
        except PermissionError:
            Path(f"/proc/{pid}/{name}").write_text(f"{own} {own} 1")


def _change_root(root: str, mounts: list[list[str]], users_sockets: str) -> None:
    _mount("", "/", flags=_RECURSIVE | _PRIVATE)
    for kind, source, target, layer in mounts:
        try:
            if kind == "overlay":
                _mount_overlay(source, root + target, layer)
        except OSError:
            # Read-only is safe too, unless that would show one of the user's sockets.
            if target == "/" or f" {source}/" in users_sockets:
                raise
            kind = "read-only"
        if kind == "read-only":
            _bind_read_only(source, root + target)
        if target == "/":
            _mount_system_folders(root)
    os.chdir(root)
    call("syscall", _PIVOT_ROOT[os.uname().machine], b".", b".")
    call("umount2", b".", _DETACH)
    os.chdir("/")


def _mount_overlay(source: str, target: str, layer: str) -> None:
    # By descriptor, since a comma or a colon in a path would be taken for the next option.
    folders = {"lower": source, "upper": f"{layer}/upper", "work": f"{layer}/work"}
    opened = {name: os.open(path, os.O_PATH) for name, path in folders.items()}
    options = "".join(f"{name}dir=/proc/self/fd/{number}," for name, number in opened.items())
    try:
        # Without `volatile`, each unmount would wait for all of the disk's unwritten data.
        _mount("overlay", target, "overlay", options=f"{options}userxattr,volatile")
    finally:
        for number in opened.values():
            os.close(number)


def _mount_system_folders(root: str) -> None:
    _mount("proc", f"{root}/proc", "proc")
    for settings in filter(os.path.exists, ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq")):
        _bind_read_only(root + settings, root + settings)
    _mount("tmpfs", f"{root}/dev", "tmpfs", options="mode=755,size=1m")
    for folder in ("/dev/pts", "/dev/shm"):
        os.mkdir(root + folder)
    _mount("devpts", f"{root}/dev/pts", "devpts", options="newinstance,ptmxmode=0666")
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"{root}/dev/{name}")
    for device in harmless_devices():
        (Path.mkdir if os.path.isdir(device) else Path.touch)(Path(root + device))
        _bind_read_only(device, root + device)  # That still lets a device be written to.


def _bind_read_only(source: str, target: str) -> None:
    _mount(source, target, flags=_BIND | _RECURSIVE)
    change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    path = os.fsencode(target)
    call("syscall", _MOUNT_SETATTR, _CURRENT_FOLDER, path, _WHOLE_TREE, change, len(change))


def _mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    texts = map(os.fsencode, (source, target, kind))
    call("mount", *texts, flags, options.encode() or None)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
