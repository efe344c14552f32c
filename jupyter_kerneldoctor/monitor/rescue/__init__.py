"""Keeps a copy of a dead kernel, and brings its variables back."""
