"""c10::ExtraMeta: what few tensors need. An ordinary tensor pays one null pointer for all of it."""

from __future__ import annotations

from layout.abi import initial
from layout.c10.handle import Handle
from layout.c10.machine import Machine
from layout.c10.marks import branch, constructor, internal
from layout.c10.symbolic_shape_meta import SymbolicShapeMeta
from layout.c10.unordered_map import UnorderedMap
from layout.errors import CheckError


class ExtraMeta(Handle):
    __slots__ = ()
    STRUCT = "ExtraMeta"

    @classmethod
    @constructor(
        "ExtraMeta::ExtraMeta",
        malloc="Only now is one needed.",
        write="It is empty.",
        free="Its constructor threw, so its memory goes back.",
    )
    def new(cls, machine: Machine) -> ExtraMeta:
        self = cls.borrow(machine, machine.new(cls.struct_in(machine)))
        self.zero_fields()
        initial.construct(machine.release, self.struct, self.block.buffer(), self.this)
        if self._holds_shape_itself():
            self.shape().construct()
        try:
            for table in self._allocating_tables():
                table.construct()
        except CheckError:
            machine.heap.free(self.this)
            raise
        return self

    def has_shape(self) -> bool:
        return self._holds_shape_itself() or bool(self.fields.symbolic_shape_meta_)

    @branch(malloc="A TensorImpl has no room for SymInts.", write="The ExtraMeta owns the shape.")
    def add_shape(self) -> None:
        if not self.has_shape():
            machine = self.machine
            shape = SymbolicShapeMeta.borrow(
                machine, machine.new(SymbolicShapeMeta.struct_in(machine))
            )
            shape.construct()
            self.fields.symbolic_shape_meta_ = shape.this

    def shape(self) -> SymbolicShapeMeta:
        if self._holds_shape_itself():
            return SymbolicShapeMeta.borrow(self.machine, self.this)
        if not self.fields.symbolic_shape_meta_:
            raise CheckError("this tensor is marked as symbolic, but has no SymbolicShapeMeta")
        return SymbolicShapeMeta.borrow(self.machine, self.fields.symbolic_shape_meta_)

    @internal("ExtraMeta::~ExtraMeta", free="Its tensor was its only owner, so they end together.")
    def delete(self) -> None:
        for table in self._allocating_tables():
            table.destruct()
        if self.has_shape():
            self.shape().destruct()
            if not self._holds_shape_itself():
                self.heap.free(self.fields.symbolic_shape_meta_)
        self.heap.free(self.this)

    def _allocating_tables(self) -> list[UnorderedMap]:
        if self.machine.release.runtime.standard_library != "msvc":
            return []
        names = (field.name for field in self.struct if field.type == UnorderedMap.STRUCT)
        return [self.member(UnorderedMap, name) for name in names]

    def _holds_shape_itself(self) -> bool:
        return self.machine.traits.symbolic_shape_struct == self.STRUCT
