"""The parts of tools/add-release."""
