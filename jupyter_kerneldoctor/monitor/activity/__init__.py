"""This package finds out what a living kernel and its workers are doing. Its calls may block."""
