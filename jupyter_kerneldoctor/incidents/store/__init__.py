"""What is kept on disk: incidents, and the flight records of live kernels."""
