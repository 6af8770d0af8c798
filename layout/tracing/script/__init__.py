"""Run a program as Python would, and tell where it is."""
