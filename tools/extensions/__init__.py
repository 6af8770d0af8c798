"""Trials of `fits` on real wheels, real loaders and real compilers."""
