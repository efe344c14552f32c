"""The monitor has one event loop for its state, and thread pools for all work that can block."""
