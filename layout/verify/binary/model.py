"""Run steps on the model. A step is a line of Python, so what a report shows is what ran."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable
from typing import Any

from layout.abi import Release, Struct
from layout.api.simulator import Simulator
from layout.c10.intrusive_ptr import Counted, Weak
from layout.errors import CheckError, LimitExceeded, MemoryFault, UnsupportedRelease
from layout.memory.block import Block
from layout.memory.heap import CheckedHeap
from layout.verify.binary.algebra import SpelledSymbols
from layout.verify.binary.observation import ABSENT, THROWS, Call, Namer, Observation, Record
from layout.verify.binary.steps import Step, Steps, through_exports

_NULL_PAGE = 4096
_MAX_BYTES = 1 << 16
_NODE = "SymNodeImpl"


class _RecordingHeap(CheckedHeap):
    """Notes each call as the driver does. What that cannot see is left out, and never fails."""

    def __init__(self, sees_data: bool) -> None:
        super().__init__(_MAX_BYTES)
        self.record = Record()
        self.unseen: set[int] = set()
        self._sees_data = sees_data

    def malloc(
        self, nbytes: int, kind: str, struct: Struct | None = None, alignment: int = 0
    ) -> int:
        if kind == _NODE or (alignment and not self._sees_data):
            self.record.made_nodes |= kind == _NODE
            address = self.allocate(nbytes, kind, struct, "heap", alignment).address
            self.unseen.add(address)
            return address
        address = super().malloc(nbytes, kind, struct, alignment)
        self.record.calls.append(Call("malloc", nbytes, alignment, address, 0))
        return address

    def realloc(self, address: int, nbytes: int, kind: str) -> int:
        new = super().realloc(address, nbytes, kind)
        if address:
            self.record.calls.append(Call("realloc", nbytes, 0, new, address))
        return new

    def release(self, block: Block, op: str) -> None:
        super().release(block, op)
        if op == "free" and block.address not in self.unseen:
            self.record.calls.append(Call("free", 0, 0, 0, block.address))


class Episode:
    """One simulator's life. It keeps the steps that C++ defines, and what each of them did."""

    def __init__(self, release: Release) -> None:
        self.release = release
        self.steps: list[Step] = []
        self.taken: list[int] = []
        """Where each of those stood among the steps that were given to `of`."""
        self.observations: list[Observation] = []
        self.structs: dict[str, Struct] = {"undefined": release.struct("TensorImpl")}
        """The layout of each variable and block, by name."""
        self._sim = Simulator(release)
        self.machine = self._sim.machine
        self._heap = self.machine.heap = _RecordingHeap(not through_exports(release))
        self.machine.symbols = SpelledSymbols()
        self._undefined = self._sim.undefined()
        self._variables: dict[str, Any] = {}
        self._namer = Namer(release, self.structs)
        self._last: dict[str, tuple[int, bytes]] = {}
        self._over = False

    @classmethod
    def seeded(cls, release: Release, seed: int, number: int, length: int) -> Episode:
        self, steps = cls(release), Steps(release, seed, number)
        while len(self.steps) < length and not self._over:
            self._play(steps.draw(self._variables))
        return self._closed()

    @classmethod
    def of(cls, release: Release, steps: Iterable[Step]) -> Episode:
        self = cls(release)
        for number, step in enumerate(steps):
            if not self._over:
                self._play(step)
            if len(self.steps) > len(self.taken):
                self.taken.append(number)
        return self._closed()

    def _closed(self) -> Episode:
        self.machine.close()  # Upstream leaks in places, and so the model does.
        self._variables.clear()
        return self

    def _play(self, step: Step) -> None:
        heap, symbols = self._heap, self.machine.symbols
        record = heap.record = Record()
        symbols.guards = record.guards
        heap.failing_allocation = step.failing and heap.allocations + step.failing
        is_defined = self._run(step, record)
        heap.failing_allocation = 0
        try:
            self.machine.drain()
        except MemoryFault as fault:
            record.result, self._over = [f"a memory fault: {fault}"], True
        before, self._last = self._last, self._state()
        if not is_defined:
            self._over |= bool(before) and before != self._last
            self._last = before
            return
        record.changed = {key: now for key, now in self._last.items() if before.get(key) != now}
        for address, term in symbols.terms.items():
            count = self.machine.release.strong_count.read(heap.live[address].buffer())
            record.nodes[address] = str(term.expression), count
        calls = self._namer.calls(record)
        for key, (address, _) in record.changed.items():
            if key.isdigit() and (layout := heap.live[address].struct):
                self.structs[self._namer.name(address)] = layout
        failed = any(call.op != "free" and not call.new for call in record.calls)
        self.steps.append(step if failed else step._replace(failing=0))
        self.observations.append(self._namer.observe(record, calls))

    def _run(self, step: Step, record: Record) -> bool:
        """False for a step whose behaviour C++ leaves undefined, or that names no variable."""
        is_statement = re.match(r"del |\w+ [-+*/]?= ", step.python)
        try:
            value = (exec if is_statement else eval)(
                step.python, {"sim": self._sim}, self._variables
            )
            values = value if isinstance(value, tuple) else () if value is None else (value,)
            record.result = [_printed(each) for each in values]
        except CheckError:
            record.result = THROWS
        except UnsupportedRelease:
            record.result = ABSENT
        except MemoryFault as fault:
            if (fault.address or 0) < _NULL_PAGE:
                return False
            record.result, self._over = [f"a memory fault: {fault}"], True
        except (NameError, LimitExceeded):
            return False
        except (IndexError, ValueError, ArithmeticError) as error:
            if not hasattr(error, "is_undefined_in_cpp"):
                raise  # The model has crashed, which must not pass for agreement.
            return False
        return True

    def _state(self) -> dict[str, tuple[int, bytes]]:
        state = {"undefined": (self._undefined.address, bytes(self._undefined))}
        for name, handle in self._variables.items():
            if isinstance(handle, Counted | Weak):  # In C++, the variable is a pointer.
                state[name] = 0, struct.pack("<Q", handle.address)
            else:
                state[name], self.structs[name] = (0, bytes(handle)), handle.struct
        for address, block in self.machine.heap.live.items():
            if block.segment == "heap" and address not in self._heap.unseen:
                state[str(address)] = address, bytes(block.buffer())
        return state


def _printed(value: object) -> str:
    """As a C++ stream prints it."""
    if isinstance(value, float):
        return f"{value:g}"
    return str(int(value) if isinstance(value, bool) else value)
