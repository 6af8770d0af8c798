"""Check the calls that a test suite makes, without changing what its tests see."""
