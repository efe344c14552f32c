"""Turns evidence into a diagnosis. It imports nothing of Jupyter and reads only its catalogue."""
