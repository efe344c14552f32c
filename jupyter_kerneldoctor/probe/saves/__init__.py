"""This package writes a kernel's variables to a save, and reads them into a later kernel.

A kernel loads it only when it is needed. Each variable is a pickle of its own, so that any of them
can be read, or lost, alone. A variable refers to an object of an earlier one by a number, called
its *place*, so that variables which shared an object still do.
"""
