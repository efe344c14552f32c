"""Copied into each reproducer, which the kernel's own Python runs: standard library only,
Python 3.7 syntax."""
