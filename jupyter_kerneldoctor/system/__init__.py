"""This package reads processes, memory and installed packages. Each operating system has its own
folder."""
