"""The monitor follows living kernels, and files an incident when one of them dies or is in trouble.

    sources/ --events--> state/ --snapshot--> evidence/ --draft--> filing/ --> ../incidents/

A death is first seen in `sources/held_crash.py` (a crash) or `sources/process_exit.py` (any exit).
`watcher.py` hands that event to `death.py`, which takes it through the steps above, and
`cell_message.py` shows the result in the cell. `checks/` looks for trouble in a living kernel.
Code outside this package starts from `kernel_monitor.py`.
"""
