"""Writes incidents as text for a terminal, an issue tracker, or a Python interpreter."""
