"""Let the recorders that are running learn of each simulator that a script makes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from layout.abi import Release


class Watcher(NamedTuple):
    release: Release
    """What a simulator that names no release gets."""
    follow: Callable[[Any], None]


WATCHERS: list[Watcher] = []
"""The innermost is last."""
