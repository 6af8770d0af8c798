"""c10::SymbolicShapeMeta: the sizes, strides and cached facts of a symbolic tensor.

Working out a fact may record guards, so newer releases put it off until someone asks, and keep a
bit for each in `available_`. The oldest releases keep these same fields in ExtraMeta itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from layout.abi import Struct, initial
from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.marks import branch, internal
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
    def struct_in(cls, machine: Machine) -> Struct:
        return machine.struct(machine.traits.symbolic_shape_struct)

    @internal("{0}::{0}", write="A new symbolic shape has one dimension, of size 0 and stride 1.")
    def construct(self) -> None:
        if self.struct.name != "ExtraMeta":
            self.zero_fields()
            initial.construct(self.machine.release, self.struct, self.block.buffer(), self.this)
        self.fields.numel_.data_ = 1
        self._store(CONTIGUOUS_FLAG[CONTIGUOUS], True)
        self._store(DENSE_FLAG, True)
        if self._is_lazy():
            self.fields.strides_valid_ = True
        for member in self._members():
            if isinstance(member, SymDimVector | DimVector):
                member.construct()
        self.sizes().push_back(0)
        self.strides().push_back(1)

    @internal("SymbolicShapeMeta::~SymbolicShapeMeta")
    def destruct(self) -> None:
        for member in reversed(self._members()):
            member.destruct()

    def sizes(self) -> SymDimVector:
        return self.member(SymDimVector, "sizes_")

    def strides(self) -> SymDimVector:
        return self.member(SymDimVector, "strides_")

    def storage_offset(self) -> SymInt:
        return self.member(SymInt, "storage_offset_")

    def set(self, *lists: Sequence[SymInt]) -> None:
        """New sizes and, if they are given, new strides."""
        targets = (self.sizes(), self.strides())[: len(lists)]
        copies_first = self.machine.traits.symbolic_setters_copy_first
        built = [SymDimVector.empty(self.machine) for _ in lists] if copies_first else targets
        for vector, values in zip(built, lists, strict=True):
            vector.assign_clones(values)
        if copies_first:
            for target, vector in zip(targets, built, strict=True):
                target.move_from(vector)
        if len(lists) > 1:  # With sizes alone, that is left to the restride that follows.
            self._forget_materialized()

    # The cached facts

    def numel(self) -> SymInt:
        if self.is_missing("numel_"):
            self.init_numel()
        return self.member(SymInt, "numel_")

    @branch(write="A flag is worked out when it is first asked for, and then marked as available.")
    def flag(self, name: str) -> SymBool | bool:
        if self.is_missing(name):
            self._assume(name, SymbolicContiguity(self).compute(name))
        if self.machine.traits.has_sym_bool:
            return self.member(SymBool, name)
        return bool(getattr(self.fields, name))

    @branch(write="The plain values are kept, so they cost their guards only once.")
    def materialized(self, which: str) -> tuple[int, ...]:
        """The sizes or the strides as plain integers, at the price of a guard on each."""
        name = f"materialized_{which}_"
        vector = self.member(DimVector, name)
        if self.is_missing(name):
            values = self.member(SymDimVector, f"{which}_").elements()
            new = DimVector.empty(self.machine)
            new.reserve(len(values))
            for value in values:
                new.push_back(value.guard_int())
            vector.move_from(new)
            self._mark_available(name)
        return vector.words()

    @branch(write="The plain values that were kept are stale now.")
    def _forget_materialized(self) -> None:
        if self.machine.traits.materialized_sizes_outlive_restride:
            self.fields.available_ &= ~_MATERIALIZED

    @internal("{0}::refresh_numel", write="New sizes make numel stale, so it is marked as missing.")
    def refresh_numel(self) -> None:
        if self._is_lazy():
            self.fields.available_ &= ~_bit("numel_")
            self.member(SymInt, "numel_").copy_from(1)
        else:
            self.init_numel()

    @internal("{0}::refresh_contiguous", write="A new shape makes the cached flags stale.")
    def refresh_contiguous(self) -> None:
        if self._is_lazy():
            keeps = self.machine.traits.materialized_sizes_outlive_restride
            self.fields.available_ &= _bit("numel_") | (_MATERIALIZED if keeps else 0)
            for name in FLAGS:
                self._store(name, False)
        elif self.machine.traits.stores_flags_together:
            for name, value in SymbolicContiguity(self).compute_all().items():
                self._store(name, value)
        else:
            for name in FLAGS:
                self._store(name, SymbolicContiguity(self).compute(name))

    def restride(self, format_: str) -> None:
        sizes = self.sizes().elements()
        if format_ == CONTIGUOUS:
            self._fill_contiguous_strides(sizes)
        else:
            self._fill_channels_last_strides(format_, sizes)
        self._forget_materialized()
        self.refresh_contiguous()
        if not self.machine.traits.symbolic_restride_is_broken:
            self._assume_packed(format_)

    @branch(write="Fresh strides are known to be packed, so those flags are set without any guard.")
    def _assume_packed(self, format_: str) -> None:
        packed, traits = CONTIGUOUS_FLAG[format_], self.machine.traits
        if format_ == CHANNELS_LAST and traits.channels_last_assumption_sets_wrong_flag:
            self._store(CONTIGUOUS_FLAG[CONTIGUOUS], True)
            self._mark_available(packed)
        else:
            self._assume(packed, True)
        if format_ != CONTIGUOUS:
            self._assume(STRIDES_LIKE_FLAG[format_], True)
        self._assume(DENSE_FLAG, True)

    def _fill_contiguous_strides(self, sizes: Sequence[SymInt]) -> None:
        self.strides().resize(len(sizes))
        strides, broken = self.strides().elements(), self.machine.traits.symbolic_restride_is_broken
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
            self.strides().assign_clones([SymInt.convert(machine, each) for each in strides])

    @internal("{0}::init_numel", write="numel is known now, so it is marked as available.")
    def init_numel(self) -> None:
        product = SymInt.of(self.machine, 1)
        for size in self.sizes().elements():
            product = product * size
        self.member(SymInt, "numel_").move_from(product)
        self._mark_available("numel_")

    def _assume(self, name: str, value: Any) -> None:
        self._store(name, value)
        self._mark_available(name)

    def _store(self, name: str, value: Any) -> None:
        if not self.machine.traits.has_sym_bool:
            setattr(self.fields, name, value)
        elif isinstance(value, SymBool):
            self.member(SymBool, name).copy_from(value)
        else:
            self.member(SymBool, name).assign(value, 0)

    def _is_lazy(self) -> bool:
        return self.machine.traits.lazy_symbolic_facts

    def is_missing(self, name: str) -> bool:
        return self._is_lazy() and not self.fields.available_ & _bit(name)

    def _mark_available(self, name: str) -> None:
        if self._is_lazy():
            self.fields.available_ |= _bit(name)

    def _members(self) -> list[Handle]:
        fields = (field for field in self.struct if field.type in _MEMBERS)
        return [self.member(_MEMBERS[field.type], field.name) for field in fields]


def _bit(name: str) -> int:
    return 1 << LAZY_FIELDS.index(name)


_MATERIALIZED = _bit("materialized_sizes_") | _bit("materialized_strides_")
