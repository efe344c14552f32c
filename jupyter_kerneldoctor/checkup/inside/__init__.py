"""The kernel's own interpreter runs this: use only the standard library and Python 3.7 syntax."""
