"""This package reads a kernel's memory, its limit, and whether the OOM killer ended it."""
