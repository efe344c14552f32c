"""Reads a process on Windows."""
