"""Word a flag's explanation so that it holds whether the flag is true or false."""

from __future__ import annotations

_NEUTRAL = ("whether ", "false ", "the value")
"""The first words of the explanations that already claim nothing about the flag's value."""
_SUBJECTS = {
    "it is": ("row-major", "NHWC", "NDHWC", "contiguous", "made", "CUDA"),
    "it has": ("strides",),
}
"""What to put before an explanation that is no whole clause, by its first word."""


def field_doc(doc: str, value: str) -> str:
    """Give a field's explanation. `cdefs` explains most flags by saying what true means."""
    if value not in ("true", "false") or not doc or doc.startswith(_NEUTRAL):
        return doc
    if doc.startswith("cached: "):
        return f"caches {field_doc(doc.removeprefix('cached: '), value)}"
    first = doc.split()[0]
    subject = [words for words, starts in _SUBJECTS.items() if first in starts]
    return " ".join(["whether", *subject, doc])
