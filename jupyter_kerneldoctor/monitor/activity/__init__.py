"""What a living kernel and its workers are doing, and whether they can ever go on. It may block."""
