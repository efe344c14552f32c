"""This package keeps a copy of a dead kernel, and restores its variables from that copy."""
