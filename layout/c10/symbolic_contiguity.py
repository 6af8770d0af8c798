"""How each contiguity flag of a symbolic shape is worked out, and which others it consults.

Every comparison that decides a branch records a guard, so the order of the tests matters here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from layout.c10.small_vector import local_vector
from layout.c10.sym_bool import SymBool
from layout.c10.sym_int import SymInt
from layout.c10.sym_node import SymNode
from layout.rules import contiguity
from layout.rules.contiguity import CONTIGUOUS_FLAG, DENSE_FLAG, FLAGS, STRIDES_LIKE_FLAG
from layout.rules.formats import CHANNELS_LAST, CHANNELS_LAST_3D, CONTIGUOUS

if TYPE_CHECKING:
    from layout.c10.symbolic_shape_meta import SymbolicShapeMeta

_PACKED = CONTIGUOUS_FLAG[CONTIGUOUS]
_PACKED_2D, _PACKED_3D = CONTIGUOUS_FLAG[CHANNELS_LAST], CONTIGUOUS_FLAG[CHANNELS_LAST_3D]
_LIKE_2D, _LIKE_3D = STRIDES_LIKE_FLAG[CHANNELS_LAST], STRIDES_LIKE_FLAG[CHANNELS_LAST_3D]


def _guard_or(default: bool, truth: SymBool | bool) -> bool:
    """Guard if there is a hint to guard on. A truth that nothing decides gives `default`."""
    return truth if isinstance(truth, bool) else truth.guard_or(default)


class SymbolicContiguity:
    """Answers are plain bools wherever guards settled them, and SymBools where not."""

    def __init__(self, shape: SymbolicShapeMeta) -> None:
        self._shape = shape
        self._flag: Callable[[str], Any] = shape.flag
        self.machine, self._traits = shape.machine, shape.machine.traits
        self._sizes, self._strides = shape.sizes().elements(), shape.strides().elements()

    def compute_all(self) -> dict[str, Any]:
        """Work out every flag, and store none. At rank 4 they are the arguments of one call."""
        order = FLAGS
        if len(self._sizes) == 4 and self.machine.release.runtime.evaluates_right_to_left:
            order = (*CONTIGUOUS_FLAG.values(), DENSE_FLAG, _LIKE_3D, _LIKE_2D)
        found: dict[str, Any] = {}
        self._flag = found.__getitem__
        for flag in order:
            found[flag] = self.compute(flag)
        return found

    def compute(self, flag: str) -> Any:
        rank = len(self._sizes)
        if flag == _PACKED:
            return self._packed(CONTIGUOUS)
        if flag == DENSE_FLAG:
            return self._dense()
        if flag == _PACKED_2D:
            return self._packed(CHANNELS_LAST)
        if flag == _LIKE_2D and rank == 4:
            return self._strides_like(CHANNELS_LAST)
        if rank != 5:
            return False
        if flag == _PACKED_3D:
            return self._unless(self._flag_afresh(_PACKED_2D), self._packed, CHANNELS_LAST_3D)
        if flag == _LIKE_2D:
            return self._unless(self._flag_afresh(_PACKED_3D), self._strides_like, CHANNELS_LAST)
        return self._unless(self._flag(_LIKE_2D), self._strides_like, CHANNELS_LAST_3D)

    def is_surely_packed(self, memory_format: str) -> bool:
        """Whether `contiguous` may skip its copy. With no hint to go by, it makes one."""
        name = CONTIGUOUS_FLAG[memory_format]
        can_work_out = self._traits.contiguity_expressions or self._all_hinted()
        if can_work_out or not self._shape.is_missing(name):
            return _guard_or(False, self._flag(name))
        order = contiguity.dim_order(memory_format, len(self._sizes))
        return order is not None and self._can_show_packed(order, zero_may_count_as_one=True)

    def _unless(self, rival: Any, test: Callable[[str], Any], memory_format: str) -> Any:
        """Work out a flag of rank 5, which is false if its rival is true."""
        if _guard_or(False, rival):
            return False
        own = test(memory_format)
        return own if rival is False else ~rival & own

    def _flag_afresh(self, name: str) -> Any:
        """Give a flag. Here upstream first works it out again, guards and all, and drops that."""
        if self._traits.lazy_symbolic_facts and not self._shape.is_missing(name):
            self.compute(name)
        return self._flag(name)

    def _strides_like(self, memory_format: str) -> bool:
        """The plain test again. Its copy assignment leaks a node in releases where that does."""
        sizes, strides = self._sizes, self._strides
        order = contiguity.dim_order(memory_format, len(sizes))
        if order is None or strides[1] == 0:
            return False
        least = SymInt.of(self.machine, 0)
        for d in order:
            if sizes[d] == 0 or strides[d] < least or (d == 0 and least == strides[1]):
                return False
            least.copy_from(strides[d])
            if sizes[d] > 1:
                least *= sizes[d]
        return True

    def _packed(self, memory_format: str) -> Any:
        numel = self._shape.numel() if memory_format == CONTIGUOUS else None
        order = contiguity.dim_order(memory_format, len(self._sizes))
        if order is None:
            return False
        if self._traits.contiguity_expressions:
            packed = self._packed_expression(order, numel)
            if not (packed.has_node() and self._all_hinted()):
                return packed
        empty = numel is not None and numel == 0
        return empty or contiguity.is_packed(memory_format, self._sizes, self._strides)

    def _packed_expression(self, order: Sequence[int], numel: SymInt | None) -> SymBool:
        """True if that can be shown. Otherwise the whole test, as one expression."""
        packed = SymBool.of(self.machine, True)
        if numel is not None and _guard_or(False, numel.sym_eq(0)):
            return packed
        if self._can_show_packed(order, zero_may_count_as_one=numel is not None):
            return packed
        expected = SymInt.of(self.machine, 1)
        for d in order:
            packed = packed & (self._sizes[d].sym_eq(1) | self._strides[d].sym_eq(expected))
            expected = expected * self._sizes[d]
        return packed if numel is None else packed | numel.sym_eq(0)

    def _can_show_packed(self, order: Sequence[int], zero_may_count_as_one: bool) -> bool:
        """The usual test, except that whatever has no hint counts against it."""
        one = SymInt.of(self.machine, 1)
        expected = [one, one] if zero_may_count_as_one else [one]
        for d in order:
            size, stride = self._sizes[d], self._strides[d]
            if _guard_or(False, size.sym_eq(1)):
                continue
            if all(_guard_or(True, stride.sym_ne(each)) for each in expected):
                return False
            expected = [expected[0] * size, *(each * size.max(1) for each in expected[1:])]
        return True

    def _dense(self) -> Any:
        by_rank = {4: (_PACKED, _PACKED_2D), 5: (_PACKED, _PACKED_2D, _PACKED_3D)}
        either: Any = False
        for name in by_rank.get(len(self._sizes), (_PACKED,)):
            flag = self._flag_afresh(name) if len(self._sizes) == 4 else self._flag(name)
            if _guard_or(False, flag):
                return True
            either = flag if either is False else either | flag
        if self._all_hinted() or not self._traits.has_sym_bool:
            return either | self._dense_by_guards()
        return either | self._ask_node("is_non_overlapping_and_dense")

    def _dense_by_guards(self) -> bool:
        sizes, strides = self._sizes, self._strides

        def precedes(a: int, b: int) -> bool:
            return not sizes[a] < 2 and (sizes[b] < 2 or strides[a] < strides[b])

        order: list[int] = []
        with local_vector(self.machine, range(len(sizes)), small=True):
            for d in range(len(sizes)):  # The insertion sort that std::sort uses on short lists.
                at = 0 if order and precedes(d, order[0]) else len(order)
                while at and precedes(d, order[at - 1]):
                    at -= 1
                order.insert(at, d)
            return contiguity.is_dense_in(order, sizes, strides)

    def _ask_node(self, question: str) -> SymBool:
        values = [*self._sizes, *self._strides]
        base = next(value for value in values if value.has_node())
        term = self.machine.symbols.opaque(question, [v.wrap_node(base).term() for v in values])
        return SymBool.from_node(SymNode.make(self.machine, term))

    def _all_hinted(self) -> bool:
        return all(value.has_hint() for value in (*self._sizes, *self._strides))
