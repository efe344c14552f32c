"""This package reads a process on Windows."""
