"""Hear the operators that torch runs: what each read, wrote, made and copied."""
