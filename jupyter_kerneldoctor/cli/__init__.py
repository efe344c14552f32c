"""Implements the `jupyter kerneldoctor` command."""
