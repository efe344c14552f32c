"""Words sizes, times and counts as people say them."""


def size(count: float) -> str:
    """Word a size in powers of 1024, as memory limits are set: 4 * 2**30 is "4 GB"."""
    for unit in ("bytes", "KB", "MB", "GB", "TB"):
        if abs(count) < 1000 or unit == "TB":
            break
        count /= 1024
    digits = 1 if abs(count) < 100 else 0
    return f"{round(count, digits):g} {unit}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 0.95 else f"{max(seconds, 0.1):.1f} s"


def counted(count: int | str, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
