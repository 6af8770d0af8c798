"""Pure functions and constants that the model and the reader both stand on."""
