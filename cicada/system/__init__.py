"""The operating system's clock, locks, sockets and processes, on the standard library alone."""
