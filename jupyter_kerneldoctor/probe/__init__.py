"""Runs inside an IPython kernel: standard library only, Python 3.7 syntax, no imports from
outside this folder."""
