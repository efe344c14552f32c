"""The kernel's Python runs this in reproducers: use only the standard library and 3.7 syntax."""
