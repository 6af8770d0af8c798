"""Grade the `resize` exercise: the student's code works on the bytes of a real SizesAndStrides."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from layout.api.simulator import Simulator
from layout.c10.sizes_and_strides import SizesAndStrides, storage_bytes
from layout.errors import MemoryFault
from layout.exercises.answers import RELEASE, Check, Function, Mistake
from layout.memory.block import FREED, FRESH
from layout.memory.events import LIBC_CALLS, Event
from layout.rules.constants import MAX_INLINE, WORD

_POISON = {
    int.from_bytes(bytes([byte]) * WORD, "little", signed=True): name
    for byte, name in ((FRESH, "unwritten"), (FREED, "freed"))
}


class _Resize(Check):
    def __init__(self, name: str, old: int, new: int) -> None:
        self.old, self.new = old, new
        self.call = f"{name}(heap, union, old={old}, new={new})"

    def run(self, function: Function) -> None:
        with Simulator(RELEASE) as sim:
            model = self._shape(sim)
            model.resize(self.new)
            wanted = _contents(model)
        with Simulator(RELEASE) as sim:
            shape = self._shape(sim)
            function(sim.heap, _union(shape), self.old, self.new)
            shape.raw.size_ = self.new
            try:
                found = _contents(shape)
            except MemoryFault as fault:
                raise Mistake(f"leaves a shape that cannot be read: {fault}") from None
            if found != wanted:
                raise Mistake(f"leaves {found}.")
            held = [block.nbytes for block in sim.heap.blocks if block.segment == "heap"]
            needed = [storage_bytes(self.new)] if self.new > MAX_INLINE else []
            if held != needed:
                raise Mistake(f"leaves heap blocks of {held} bytes, where it needs {needed}.")

    def explanation(self) -> str:
        with Simulator(RELEASE) as sim:
            shape = self._shape(sim)
            before = _contents(shape)
            with sim.trace() as events:
                shape.resize(self.new)
            steps = [_step(event, shape) for event in events if _is_step(event)]
            return "\n".join([f"starts from {before}, and leaves {_contents(shape)}:", "", *steps])

    def _shape(self, sim: Simulator) -> SizesAndStrides:
        """Every number is different, so that one in the wrong place shows."""
        shape = sim.sizes_and_strides()
        shape.set_sizes(range(101, 101 + self.old))
        shape.set_strides(range(201, 201 + self.old))
        return shape


def _union(shape: SizesAndStrides) -> int:
    return shape.address + shape.struct["inlineStorage_"].offset


def _contents(shape: SizesAndStrides) -> str:
    sizes, strides = (
        ", ".join(str(_POISON.get(number, number)) for number in numbers)
        for numbers in (shape.sizes(), shape.strides())
    )
    return f"sizes [{sizes}] and strides [{strides}]"


def _is_step(event: Event) -> bool:
    return event.op in LIBC_CALLS or event.field == "outOfLineStorage_"


def _step(event: Event, shape: SizesAndStrides) -> str:
    def place(block: object, offset: int) -> str:
        if block is shape.block:
            return f"union + {shape.address + offset - _union(shape)}"
        return f"block + {offset}"

    target = place(event.block, event.offset)
    if event.op == "write":
        text = "store the block's address in the union"
    elif event.op == "free":
        text = "free the block"
    elif event.op in ("malloc", "realloc"):
        text = f"{event.op} {event.nbytes} bytes"
    elif event.source:
        source = place(event.source, event.source_offset)
        text = f"{event.op} {event.nbytes} bytes from {source} to {target}"
    else:
        text = f"{event.op} {event.nbytes} bytes at {target}"
    reasons = dict(reason for frame in event.stack for reason in frame.reasons)
    return f"    {text}\n        {reasons[event.op]}"


CHECKS: dict[str, Callable[..., Check]] = {
    name: partial(_Resize, name)
    for name in ("inline_to_heap", "grow_on_heap", "shrink_on_heap", "heap_to_inline")
}
