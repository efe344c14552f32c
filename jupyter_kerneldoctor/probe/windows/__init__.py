"""This is the probe for Windows, which has no Unix socket, signal or fork. The same limits on
imports and syntax hold as in the folder above."""
