"""Collectors: from a snapshot to the evidence of one incident. They may block."""
