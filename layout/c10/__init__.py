"""The model: one module for each upstream class, working on a heap and a release."""
