"""Put what `fits` found into sentences."""

from layout.extensions.text.package import package_lines
from layout.extensions.text.symbol import symbol_lines

__all__ = ["package_lines", "symbol_lines"]
