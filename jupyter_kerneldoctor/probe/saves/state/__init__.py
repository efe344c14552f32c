"""This package carries over the kernel's state outside its variables, or names what it cannot."""
