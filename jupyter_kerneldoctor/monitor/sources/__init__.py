"""What watches a kernel. A source only emits events, and keeps no knowledge of its own."""
