from jupyter_kerneldoctor.model import (
    Cell,
    Diagnosis,
    Exit,
    History,
    Incident,
    KernelRef,
    RanCell,
    Runtime,
)

DIAGNOSIS = Diagnosis("memory-fault", "segfault", "confirmed", "It crashed.", "A bad pointer.")


def incident(*cells, **fields):
    """A death in the last of `cells`, which are sources or RanCells."""
    ran = tuple(
        cell if isinstance(cell, RanCell) else RanCell(count, cell)
        for count, cell in enumerate(cells, 1)
    )
    defaults = {
        "id": "one",
        "time": "2026-01-02T03:04:05Z",
        "kind": "death",
        "kernel": KernelRef("k", "python3", 1),
        "diagnosis": DIAGNOSIS,
        "exit": Exit(signal="SIGSEGV"),
        "phase": "executing",
        "runtime": Runtime(language="python"),
        "history": History(ran),
        "cell": Cell("c", len(ran), ran[-1].source, 1) if ran else None,
    }
    return Incident(**{**defaults, **fields})
