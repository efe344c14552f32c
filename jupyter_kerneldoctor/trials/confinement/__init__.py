"""Has the operating system keep a trial away from the user's files, sockets and processes."""
