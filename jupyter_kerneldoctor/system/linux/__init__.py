"""This package reads and controls processes through /proc, signals and ptrace."""
