"""Turn the events of a simulator's heap into steps."""
