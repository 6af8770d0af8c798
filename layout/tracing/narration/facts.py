"""What the witnesses saw of one statement. Numbers are those of blocks."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from layout.rules.overlap import Placed
from layout.timeline.copies import Place
from layout.timeline.tensors import Name, TensorState


class Source(NamedTuple):
    """What was copied, as far as a replay follows it."""

    tensors: tuple[int, ...] = ()
    """It and what it is a view of, the nearest first."""
    storage: int | None = None
    numel: int | None = None
    """How many elements were copied. None if they were picked, repeated or joined with others."""


class How(Enum):
    """How a storage got its first values."""

    COPIED = auto()
    COMPUTED = auto()
    FILLED = auto()
    """From no other tensor, as by `zeros` or `torch.tensor`."""
    UNWRITTEN = auto()
    GIVEN = auto()
    """It was made outside any operator and handed to a new tensor, as `torch.load` does."""


class Copied(NamedTuple):
    operator: str
    nbytes: int
    source: Source = Source()
    reason: str = ""
    wasted_write: str = ""
    """The operator that then wrote to the copy, if the copy was freed without being read."""


class Birth(NamedTuple):
    """Where a tensor's storage came from."""

    how: How
    operator: str
    place: Place | None = None
    is_older: bool = False
    """Whether an earlier statement made it."""
    copy: Copied | None = None
    lost_channels_last: bool = False
    was_written: bool = False
    """Whether it has been written since."""


class Written(NamedTuple):
    """The elements that an operator was given to write, placed in their data."""

    operator: str
    elements: Placed
    is_selective: bool


@dataclass
class Observed:
    bound: dict[Name, int | None] = field(default_factory=dict)
    """The names that now hold another tensor, or none."""
    tensors: dict[int, TensorState] = field(default_factory=dict)
    """The tensors that are new, or may have changed."""
    ended: list[int] = field(default_factory=list)
    differences: dict[int, NDArray[np.bool_]] = field(default_factory=dict)
    """Which bytes of a data block changed, as far as it is compared."""
    partly_compared: set[int] = field(default_factory=set)
    writes: dict[int, list[Written]] = field(default_factory=dict)
    """By data block."""
    unfollowed_writes: list[str] = field(default_factory=list)
    """The operators that wrote to older storages which no name has led to."""
    births: dict[int, Birth | None] = field(default_factory=dict)
    """For the tensors that got a name. None if nothing was heard to make the storage."""
    parents: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """For those that an operator made as a view, what of: the nearest first."""
    copies: list[Copied] = field(default_factory=list)
    """The first few."""
    copy_count: int = 0
    heard_operators: bool = False
    """Whether torch's operators were a witness."""
    copied_nothing: bool = True
    """Whether that is known of the whole statement, with the functions that it called."""


def differing(before: bytes, after: bytes) -> NDArray[np.bool_]:
    return np.asarray(np.frombuffer(before, np.uint8) != np.frombuffer(after, np.uint8))
