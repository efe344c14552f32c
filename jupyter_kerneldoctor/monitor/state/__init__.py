"""Events update the state of one kernel process, and other threads read snapshots of it."""
