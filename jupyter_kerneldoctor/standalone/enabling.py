"""This module adds our lines to IPython's kernel configuration, and takes only those out."""

import contextlib
import os
import re
import sys
from pathlib import Path

_FILE = "ipython_kernel_config.py"
_LARGEST_FILE = 16 << 20
_SPLIT = Path(__file__).parent / "inside" / "split.py"
# `made` counts the file, and the folders above it, that were not there before.
_BLOCK = """
# >>> jupyter kerneldoctor enable (made {made}); `jupyter kerneldoctor disable` removes this.
try:
    import importlib.util as _util
    _spec = _util.spec_from_file_location("_kerneldoctor_split", {split!a})
    _split = _util.module_from_spec(_spec)
    _spec.loader.exec_module(_split)
    _split.from_config({python!a})
except Exception:
    pass  # Without Kernel Doctor, the kernel starts as ever.
# <<< jupyter kerneldoctor
"""
_ANY_BLOCK = re.compile(
    rb"(?:\r?\n)?# >>> jupyter kerneldoctor enable \(made (\d+)\)"
    rb".*?# <<< jupyter kerneldoctor(?:\r?\n)?",
    re.DOTALL,
)


def config_files() -> list[Path]:
    """Return the configuration file of each profile. IPython need not be installed here."""
    folder = Path(os.environ.get("IPYTHONDIR") or "~/.ipython").expanduser().absolute()
    profiles = {folder / "profile_default", *filter(Path.is_dir, folder.glob("profile_*"))}
    return [profile / _FILE for profile in sorted(profiles)]


def enable(path: Path) -> None:
    """Add our block, in place of any earlier one. A failure raises OSError or ValueError."""
    content = _read(path)
    made = sum(not os.path.lexists(each) for each in (path, *path.parents))
    if earlier := _ANY_BLOCK.search(content):
        made = int(earlier[1])
    wanted = _without_block(content) + _block(made)
    try:
        compile(wanted, path, "exec")
    except (SyntaxError, ValueError) as error:
        raise ValueError(f"IPython cannot read it as it is: {error}") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    _rewrite(path, content, wanted)


def disable(path: Path) -> bool:
    """Remove our block, and return False if there was none."""
    content = _read(path)
    if not (block := _ANY_BLOCK.search(content)):
        return False
    rest, made = _without_block(content), int(block[1])
    if rest or not made:
        _rewrite(path, content, rest)
        return True
    path.unlink()
    with contextlib.suppress(OSError):  # IPython has used the folder since.
        for folder in list(path.parents)[: made - 1]:
            folder.rmdir()
    return True


def works() -> bool | None:
    """Return whether the default profile's block names files that exist, or None with no block."""
    default = next(each for each in config_files() if each.parent.name == "profile_default")
    with contextlib.suppress(OSError, ValueError):
        if block := _ANY_BLOCK.search(_read(default)):
            paths = re.findall(rb"'(.+)'\)\r?$", block[0], re.MULTILINE)
            return all(os.path.exists(path.decode("unicode_escape")) for path in paths)
    return None


def _block(made: int) -> bytes:
    return _BLOCK.format(made=made, split=str(_SPLIT), python=sys.executable).encode()


def _without_block(content: bytes) -> bytes:
    """Remove our block, and keep the lines that were added below it as lines of their own."""
    before, *after = _ANY_BLOCK.split(content)[::2]
    rest = b"".join(after)
    return before + b"\n" * bool(rest and before and not before.endswith(b"\n")) + rest


def _read(path: Path) -> bytes:
    if not path.exists():
        return b""
    if not path.is_file() or path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"it is not a regular file of at most {_LARGEST_FILE >> 20} MB")
    return path.read_bytes()


def _rewrite(path: Path, content: bytes, wanted: bytes) -> None:
    """Write in place and only what differs, so links, rights and the user's lines are safe."""
    same = len(os.path.commonprefix([content, wanted]))  # noqa: RUF071
    with path.open("r+b" if content else "wb") as file:
        file.seek(same)
        file.write(wanted[same:])
        file.truncate()
