"""A source observes one kernel process and emits events. It keeps no knowledge of its own."""
