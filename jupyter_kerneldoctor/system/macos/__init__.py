"""This package reads what macOS records about a process that has ended."""
