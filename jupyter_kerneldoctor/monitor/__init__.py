"""The monitor follows living kernels, and files an incident when one dies or is in trouble.

Sources (`sources/`) emit events, which update a kernel's state (`state/`). A snapshot of that state
becomes a draft (`evidence/`), and the draft is diagnosed and stored (`filing/`).

A death is first seen in `sources/held_crash.py` (a crash) or `sources/process_exit.py` (any exit).
`watcher.py` hands that event to `death.py`, which takes it through the steps above, and
`cell_message.py` shows the result in the cell. `checks/` looks for trouble in a living kernel. Code
outside this package starts from `kernel_monitor.py`.
"""
