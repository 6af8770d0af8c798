"""Tell which torch an extension was built for, and whether it is safe on another.

`packages` finds the libraries and `binaries` reads them. `evidence` holds each against the
`tables`, `linking` against one of the `builds` of torch, and `verdicts` draws the conclusion.
`pasted` finds the symbols in an error message, and `lookup` answers for each.
"""

from layout.extensions.check import fits

__all__ = ["fits"]
