"""Real torch: objects in this process, other processes and core files."""
