"""c10::SymbolicShapeMeta: the sizes, strides and cached facts of a symbolic tensor.

Working out a fact may record guards, so newer releases put it off until someone asks, and keep a
bit for each in `available_`. The oldest releases keep these same fields in ExtraMeta itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from layout.abi import Struct
from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.small_vector import DimVector, SymDimVector, local_vector
from layout.c10.sym_bool import SymBool
from layout.c10.sym_int import SymInt
from layout.c10.symbolic_contiguity import SymbolicContiguity
from layout.errors import MemoryFault
from layout.rules import formats
from layout.rules.constants import LAZY_FIELDS
from layout.rules.contiguity import CONTIGUOUS_FLAG, DENSE_FLAG, FLAGS, STRIDES_LIKE_FLAG
from layout.rules.formats import CHANNELS_LAST, CONTIGUOUS

_MEMBERS: dict[str, type[Handle]] = {
    kind.STRUCT: kind for kind in (SymInt, SymBool, SymDimVector, DimVector)
}


class SymbolicShapeMeta(Handle):
    __slots__ = ()

    @classmethod
    def _struct_in(cls, machine: Machine) -> Struct:
        return machine.release.struct(machine.traits.symbolic_shape_struct)

    def _construct(self) -> None:
        """Like any new tensor, it has one dimension of size 0."""
        for member in self._members():
            if isinstance(member, SymDimVector | DimVector):
                member._construct()
        self._sizes()._append_word(0)
        self._strides()._append_word(1)
        self.fields.numel_.data_ = 1
        self._store(CONTIGUOUS_FLAG[CONTIGUOUS], True)
        self._store(DENSE_FLAG, True)
        if self._is_lazy():
            self.fields.strides_valid_ = True

    def _destruct(self) -> None:
        for member in reversed(self._members()):
            member._destruct()

    def _sizes(self) -> SymDimVector:
        return self._member(SymDimVector, "sizes_")

    def _strides(self) -> SymDimVector:
        return self._member(SymDimVector, "strides_")

    def _storage_offset(self) -> SymInt:
        return self._member(SymInt, "storage_offset_")

    def _set(self, *lists: Sequence[SymInt]) -> None:
        """New sizes and, if they are given, new strides."""
        targets = (self._sizes(), self._strides())[: len(lists)]
        copies_first = self.machine.traits.symbolic_setters_copy_first
        built = [SymDimVector._empty(self.machine) for _ in lists] if copies_first else targets
        for vector, values in zip(built, lists, strict=True):
            vector._assign_clones(values)
        if copies_first:
            for target, vector in zip(targets, built, strict=True):
                target._take(vector)
        self._forget_materialized()

    # The cached facts

    def _numel(self) -> SymInt:
        if self._is_missing("numel_"):
            self._compute_numel()
        return self._member(SymInt, "numel_")

    def _flag(self, name: str) -> SymBool | bool:
        if self._is_missing(name):
            self._assume(name, SymbolicContiguity(self).compute(name))
        if self.machine.traits.has_sym_bool:
            return self._member(SymBool, name)
        return bool(getattr(self.fields, name))

    def _materialized(self, which: str) -> tuple[int, ...]:
        """The sizes or the strides as plain integers, at the price of a guard on each."""
        name = f"materialized_{which}_"
        vector = self._member(DimVector, name)
        if self._is_missing(name):
            values = self._member(SymDimVector, f"{which}_")._elements()
            new = DimVector._empty(self.machine)
            new._reserve(len(values))
            for value in values:
                new._append_word(value.guard_int())
            vector._take(new)
            self._mark_available(name)
        return vector._words()

    def _forget_materialized(self) -> None:
        if self.machine.traits.materialized_sizes_outlive_restride:
            self.fields.available_ &= ~(_bit("materialized_sizes_") | _bit("materialized_strides_"))

    def _refresh_numel(self) -> None:
        """New sizes make the cached numel stale, so it is forgotten or worked out again."""
        if self._is_lazy():
            self.fields.available_ &= ~_bit("numel_")
            self._member(SymInt, "numel_").copy_from(1)
        else:
            self._compute_numel()

    def _refresh_contiguous(self) -> None:
        """A new shape makes the cached flags stale, so they are forgotten or worked out again."""
        if self._is_lazy():
            self.fields.available_ &= _bit("numel_")
            for name in FLAGS:
                self._store(name, False)
        elif self.machine.traits.stores_flags_together:
            for name, value in SymbolicContiguity(self).compute_all().items():
                self._store(name, value)
        else:
            for name in FLAGS:
                self._store(name, SymbolicContiguity(self).compute(name))

    def _restride(self, format_: str) -> None:
        sizes = self._sizes()._elements()
        if format_ == CONTIGUOUS:
            self._fill_contiguous_strides(sizes)
        else:
            self._fill_channels_last_strides(format_, sizes)
        self._forget_materialized()
        self._refresh_contiguous()
        if not self.machine.traits.symbolic_restride_is_broken:
            self._assume_packed(format_)

    def _assume_packed(self, format_: str) -> None:
        """Fresh strides are known to be packed, so those flags are set without any guard."""
        packed = CONTIGUOUS_FLAG[format_]
        if (
            format_ == CHANNELS_LAST
            and self.machine.traits.channels_last_assumption_sets_wrong_flag
        ):
            self._store(CONTIGUOUS_FLAG[CONTIGUOUS], True)
            self._mark_available(packed)
        else:
            self._assume(packed, True)
        if format_ != CONTIGUOUS:
            self._assume(STRIDES_LIKE_FLAG[format_], True)
        self._assume(DENSE_FLAG, True)

    def _fill_contiguous_strides(self, sizes: Sequence[SymInt]) -> None:
        self._strides()._resize(len(sizes))
        strides, broken = (
            self._strides()._elements(),
            self.machine.traits.symbolic_restride_is_broken,
        )
        if strides:
            strides[-1].copy_from(1)
        for d in reversed(range(len(strides) - 1)):
            strides[-1 if broken else d].move_from(strides[d + 1] * sizes[d + 1].max(1))

    def _fill_channels_last_strides(self, format_: str, sizes: Sequence[SymInt]) -> None:
        machine = self.machine
        strides = formats.channels_last_strides(format_, sizes)
        if machine.traits.symbolic_restride_is_broken:
            raise MemoryFault(
                f"torch {machine.release} reads sizes that it has just destroyed here"
            )
        with local_vector(machine, [0] * len(sizes), small=False):
            self._strides()._assign_clones([SymInt._convert(machine, each) for each in strides])

    def _compute_numel(self) -> None:
        """The product of symbolic sizes is an expression, and so a node of its own."""
        product = SymInt._of(self.machine, 1)
        for size in self._sizes()._elements():
            product = product * size
        self._member(SymInt, "numel_").move_from(product)
        self._mark_available("numel_")

    def _assume(self, name: str, value: Any) -> None:
        self._store(name, value)
        self._mark_available(name)

    def _store(self, name: str, value: Any) -> None:
        if not self.machine.traits.has_sym_bool:
            setattr(self.fields, name, value)
        elif isinstance(value, SymBool):
            self._member(SymBool, name).copy_from(value)
        else:
            self._member(SymBool, name)._assign(value, 0)

    def _is_lazy(self) -> bool:
        return self.machine.traits.lazy_symbolic_facts

    def _is_missing(self, name: str) -> bool:
        return self._is_lazy() and not self.fields.available_ & _bit(name)

    def _mark_available(self, name: str) -> None:
        if self._is_lazy():
            self.fields.available_ |= _bit(name)

    def _members(self) -> list[Handle]:
        fields = (field for field in self.struct if field.type in _MEMBERS)
        return [self._member(_MEMBERS[field.type], field.name) for field in fields]


def _bit(name: str) -> int:
    return 1 << LAZY_FIELDS.index(name)
