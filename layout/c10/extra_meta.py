"""c10::ExtraMeta: what few tensors need. An ordinary tensor pays one null pointer for all of it."""

from __future__ import annotations

from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.symbolic_shape_meta import SymbolicShapeMeta
from layout.errors import CheckError


class ExtraMeta(Handle):
    __slots__ = ()
    STRUCT = "ExtraMeta"

    @classmethod
    def _new(cls, machine: Machine) -> ExtraMeta:
        self = cls._borrow(machine, machine.new(cls._struct_in(machine)))
        for field in self.struct:
            if field.type == "UnorderedMap":
                self._construct_map(field.name)
        if self._holds_shape_itself():
            self._shape()._construct()
        return self

    def _has_shape(self) -> bool:
        return self._holds_shape_itself() or bool(self.fields.symbolic_shape_meta_)

    def _add_shape(self) -> None:
        if not self._has_shape():
            machine = self.machine
            self.fields.symbolic_shape_meta_ = machine.new(SymbolicShapeMeta._struct_in(machine))
            self._shape()._construct()

    def _shape(self) -> SymbolicShapeMeta:
        if self._holds_shape_itself():
            return SymbolicShapeMeta._borrow(self.machine, self._address)
        if not self.fields.symbolic_shape_meta_:
            raise CheckError("this tensor is marked as symbolic, but has no SymbolicShapeMeta")
        return SymbolicShapeMeta._borrow(self.machine, self.fields.symbolic_shape_meta_)

    def _delete(self) -> None:
        """A tensor is the only owner of its ExtraMeta, so they end together."""
        if self._holds_shape_itself():
            self._shape()._destruct()
        elif shape := self.fields.symbolic_shape_meta_:
            self._shape()._destruct()
            self.machine.heap.free(shape)
        self.machine.heap.free(self._address)

    def _holds_shape_itself(self) -> bool:
        return self.machine.traits.symbolic_shape_struct == self.STRUCT

    def _construct_map(self, name: str) -> None:
        table = getattr(self.fields, name)
        table._M_buckets = self._address + self.struct[f"{name}._M_single_bucket"].offset
        table._M_bucket_count = 1
        table._M_rehash_policy._M_max_load_factor = 1.0
