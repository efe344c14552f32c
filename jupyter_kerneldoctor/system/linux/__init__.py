"""Reads and controls processes through /proc, signals and ptrace."""
