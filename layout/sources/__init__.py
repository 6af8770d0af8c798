"""Real memory to read: the torch in this process, another process, or a core file."""
