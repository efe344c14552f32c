"""Follows running kernels, and files an incident when one dies. It holds the only live state."""
