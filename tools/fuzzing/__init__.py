"""What tools/fuzz runs under atheris, and the tests run with a seed."""
