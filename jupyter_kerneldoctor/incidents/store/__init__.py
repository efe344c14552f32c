"""Keeps incidents, and the flight records of live kernels, on disk."""
