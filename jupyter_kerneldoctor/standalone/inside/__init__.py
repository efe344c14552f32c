"""This code runs in any kernel's Python, from 3.7 on. It imports only the standard library."""
