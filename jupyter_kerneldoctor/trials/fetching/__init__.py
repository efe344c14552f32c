"""Fetches other versions of packages for a trial, and leaves the user's environment as it is."""
