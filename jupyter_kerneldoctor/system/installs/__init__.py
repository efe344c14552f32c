"""What is installed where a kernel runs. Read from disk: nothing there is imported or run."""
