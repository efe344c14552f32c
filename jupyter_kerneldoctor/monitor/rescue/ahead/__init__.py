"""A kill for memory leaves no time to save, so this package saves *ahead* of one."""
