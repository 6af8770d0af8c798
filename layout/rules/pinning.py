"""When small views keep a large storage alive."""

from typing import Any

LARGE_STORAGE = 64 * 1024
SMALL_SHARE = 4
"""Views pin a large storage when together they use at most one part in this many of it."""


def pins(used: Any, held: Any) -> Any:
    """Whether views that use this many bytes pin a storage of this many. Takes arrays too."""
    return (held >= LARGE_STORAGE) & (used * SMALL_SHARE <= held)
