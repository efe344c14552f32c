"""This package pickles the kinds of object for which a plain copy would give other results."""
