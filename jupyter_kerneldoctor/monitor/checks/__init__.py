"""These classes look for trouble in a living kernel: low memory, hangs and dead workers.

They run on the monitor's loop. Each reads the kernel's state, and none knows another.
"""
