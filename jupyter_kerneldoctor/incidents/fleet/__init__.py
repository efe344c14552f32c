"""Writes a line to the log for each incident, and sums up many such logs for an operator."""
