"""This package moves variables from a kernel's copy to its new life.

Both load this, and only when asked.

The receiver asks for one name at a time. All go through one pickler and one unpickler, so that
variables which shared an object still do.
"""
