"""The ATen operators that people try first: factories and views, on top of the c10 model."""
