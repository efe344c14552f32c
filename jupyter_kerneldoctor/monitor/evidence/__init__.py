"""This package turns a snapshot into the evidence for one incident. Its calls may block."""
