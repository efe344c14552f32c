"""Kernel memory: what is used, which limit binds, and whether the system killed for it."""
