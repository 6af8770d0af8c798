"""The checked heap over libc, and the events that it records."""
