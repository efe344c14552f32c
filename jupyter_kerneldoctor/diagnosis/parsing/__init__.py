"""Holds one parser for each format that several packages read."""
