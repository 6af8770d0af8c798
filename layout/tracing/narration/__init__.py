"""Work out what became of each named tensor, and put that into sentences."""
