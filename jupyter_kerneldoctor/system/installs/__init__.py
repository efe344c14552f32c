"""This package reads from disk what is installed for a kernel. It imports and runs none of it."""
