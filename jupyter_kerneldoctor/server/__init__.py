"""This package is the Jupyter server extension, with its routes, events and metrics."""
