"""Run a line of source on torch or on a simulator, which answer to the same names."""

import functools
import re

from tests.aten.operations import DTYPES, FORMATS

NAMES = (
    *("empty", "empty_strided", "zeros_like", "arange", "tensor", "full"),
    *("view_as_real", "view_as_complex", *DTYPES, *FORMATS),
)
KINDS = (IndexError, TypeError, RuntimeError, ValueError)
"""IndexError comes first, as the simulator's is a RuntimeError too."""


@functools.lru_cache(maxsize=2)
def _names(module):
    return {name: getattr(module, name) for name in NAMES}


def is_in_place(source):
    return bool(re.search(r"\] = |_\(", source))


def run(module, source, t, symbols=None):
    """The result, or else the error. The result of an assignment is `t`."""
    names = {**_names(module), **(symbols or {}), "t": t}
    try:
        if " = " in source:
            exec(source, names)
            return t, None
        return eval(source, names), None
    except KINDS as error:
        return None, error.with_traceback(None)
    except AssertionError as error:  # As the meta kernels that torch writes in Python raise.
        return None, RuntimeError(error)


def kind(error):
    return next((each.__name__ for each in KINDS if isinstance(error, each)), None)


def followed(result, t):
    """The tensor that the next line takes: the middle one of several; after an error, `t`."""
    if isinstance(result, tuple):
        return result[len(result) // 2] if result else t
    return t if result is None else result
