"""Builds, stores and words incidents, and keeps the files that must outlive a process."""
