"""How each contiguity flag of a symbolic shape is worked out, and which others it consults."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from layout.c10 import contiguity
from layout.c10.contiguity import CONTIGUOUS_FLAG, DENSE_FLAG, STRIDES_LIKE_FLAG
from layout.c10.formats import CHANNELS_LAST, CHANNELS_LAST_3D, CONTIGUOUS
from layout.c10.sym_bool import SymBool
from layout.c10.sym_int import SymInt
from layout.c10.sym_node import SymNode

if TYPE_CHECKING:
    from layout.c10.symbolic_shape_meta import SymbolicShape


class SymbolicContiguity:
    """Answers are plain bools wherever guards settled them, and SymBools where not."""

    def __init__(self, shape: SymbolicShape) -> None:
        self._shape = shape
        self._machine = shape._machine
        self._sizes, self._strides = shape._sizes()._elements(), shape._strides()._elements()

    def compute(self, flag: str) -> Any:
        rank = len(self._sizes)
        if flag == CONTIGUOUS_FLAG[CONTIGUOUS]:
            return self._packed(CONTIGUOUS)
        if flag == DENSE_FLAG:
            return self._dense()
        if flag == CONTIGUOUS_FLAG[CHANNELS_LAST]:
            return self._packed(CHANNELS_LAST)
        if flag == STRIDES_LIKE_FLAG[CHANNELS_LAST] and rank == 4:
            return self._strides_like(CHANNELS_LAST)
        if rank != 5:
            return False
        # At rank 5, each flag is false if the one before it is true.
        before = self._shape._flag(contiguity.FLAGS[contiguity.FLAGS.index(flag) - 1])
        if before._guard_or(False):
            return False
        if flag == CONTIGUOUS_FLAG[CHANNELS_LAST_3D]:
            return ~before & self._packed(CHANNELS_LAST_3D)
        is_2d = flag == STRIDES_LIKE_FLAG[CHANNELS_LAST]
        return ~before & self._strides_like(CHANNELS_LAST if is_2d else CHANNELS_LAST_3D)

    def _strides_like(self, memory_format: str) -> bool:
        return contiguity.is_strides_like(memory_format, self._sizes, self._strides)

    def _packed(self, memory_format: str) -> Any:
        numel = self._shape._numel() if memory_format == CONTIGUOUS else None
        order = contiguity.dim_order(memory_format, len(self._sizes))
        if order is None:
            return False
        if not self._machine.traits.contiguity_expressions:
            empty = numel is not None and numel == 0
            return empty or contiguity.is_packed(memory_format, self._sizes, self._strides)
        if numel is not None and numel.sym_eq(0)._guard_or(False):
            return True
        if self._can_show_packed(order, zero_may_count_as_one=numel is not None):
            return True
        packed = SymBool._of(self._machine, True)
        expected = SymInt._of(self._machine, 1)
        for d in order:
            packed = packed & (self._sizes[d].sym_eq(1) | self._strides[d].sym_eq(expected))
            expected = expected * self._sizes[d]
        return packed if numel is None else packed | numel.sym_eq(0)

    def _can_show_packed(self, order: Any, zero_may_count_as_one: bool) -> bool:
        """The usual test, except that whatever has no hint counts against it."""
        expected = [SymInt._of(self._machine, 1)] * (1 + zero_may_count_as_one)
        for d in order:
            size, stride = self._sizes[d], self._strides[d]
            if size.sym_eq(1)._guard_or(False):
                continue
            if all(stride.sym_ne(each)._guard_or(True) for each in expected):
                return False
            expected = [expected[0] * size, *(each * size.max(1) for each in expected[1:])]
        return True

    def _dense(self) -> Any:
        formats = {4: 2, 5: 3}.get(len(self._sizes), 1)
        either: Any = False
        for name in list(CONTIGUOUS_FLAG.values())[:formats]:
            flag = self._shape._flag(name)
            if flag._guard_or(False):
                return True
            either = flag if either is False else either | flag
        values = [*self._sizes, *self._strides]
        if all(value.has_hint() for value in values):
            return either | contiguity.is_non_overlapping_and_dense(self._sizes, self._strides)
        base = next(value for value in values if value._has_node())
        terms = [value.wrap_node(base)._term() for value in values]
        term = self._machine.symbols.opaque("non_overlapping_and_dense", terms)
        return either | SymBool._from_node(SymNode._symbolic(self._machine, term))
