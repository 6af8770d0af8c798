"""The errors that the package raises, and the wording that they share."""

from collections.abc import Iterable


class LayoutError(Exception):
    """The base of every error that is particular to this package."""


class CheckError(LayoutError, RuntimeError):
    """PyTorch throws here."""


class IndexCheckError(CheckError, IndexError):
    """PyTorch throws the error that reaches Python as an IndexError."""


class TypeCheckError(LayoutError, TypeError):
    """The chosen release of PyTorch raises a TypeError here."""


class MemoryFault(LayoutError):
    """An overrun, a use after free, a double free, a leak or an unreadable address."""

    def __init__(self, message: str, address: int | None = None) -> None:
        super().__init__(message)
        self.address = address


class UnsupportedRelease(LayoutError):
    """The release is not one that was measured, or lacks what was asked for."""


class LimitExceeded(LayoutError, ValueError):
    """PyTorch would try this, but it is more than a simulator agrees to hold."""


class UnknownName(LayoutError, KeyError, ValueError):
    """No struct, field, dtype or the like has this name. The message offers the nearest."""

    __str__ = Exception.__str__  # KeyError would print the message in quotes.


def undefined(error: Exception) -> Exception:
    """Mark one of Python's own errors as standing for a step that C++ leaves undefined."""
    vars(error)["is_undefined_in_cpp"] = True
    return error


def unknown_name(what: str, name: object, valid: Iterable[str], typed: str = "") -> UnknownName:
    """The error for a mistyped `name`, with the nearest of the `valid` ones.

    `typed` is quoted in its place, if `name` is only a part of what was written.
    """
    from difflib import get_close_matches

    spellings = {choice.lower(): choice for choice in valid}
    near = [spellings[match] for match in get_close_matches(str(name).lower(), spellings)]
    if near:
        return UnknownName(f"unknown {what} {typed or name!r}; did you mean {' or '.join(near)}?")
    return UnknownName(
        f"unknown {what} {typed or name!r}; choose from {', '.join(spellings.values())}"
    )
