"""A simulator that checks each object as its life ends, and each block that outlives them all.

Looking only at the end would miss most objects: a function's locals are gone once it returns.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from layout.abi import Release, ReleaseLike
from layout.api.simulated import snapshot_of
from layout.api.simulator import Simulator
from layout.c10.handle import Handle
from layout.c10.intrusive_ptr import Weak
from layout.c10.machine import Machine
from layout.decode.snapshot import Snapshot, TensorSnapshot
from layout.errors import LayoutError
from layout.memory.block import Block
from layout.testing.failure import failure
from layout.wording import counted

_LISTED = 20


class Problem(NamedTuple):
    """A leak, a broken invariant or a fault."""

    text: str
    block: str = ""
    """Where it was, as the block described itself while it was live."""

    def __str__(self) -> str:
        return f"{self.text}\n  in {self.block}" if self.block else self.text


class Audit(Machine):
    def __init__(self, release: Release, max_bytes: int) -> None:
        super().__init__(release, max_bytes)
        self._problems: dict[Problem, None] = {}
        self._ending_scope = False
        self._finishing = False

    def finish(self) -> list[Problem]:
        """Close, and give all that was wrong. If the user closed first, they had the leaks."""
        if not self.closed:
            self._finishing = True
            blocks = [block for block in self.heap.live.values() if block.segment != "static"]
            self.close()
            for block in blocks:
                if block.freed_by is None:
                    self._note("leak: never freed", block)
        return list(self._problems)

    def end_scope(self, start: int, result: object) -> None:
        """A call that throws destroys what it had half built, which no user ever saw."""
        outer, self._ending_scope = self._ending_scope, True
        try:
            super().end_scope(start, result)
        finally:
            self._ending_scope = outer

    def destroy(self, handle: Handle) -> None:
        block = handle.block
        if not (self._ending_scope or block.freed or isinstance(handle, Weak)):
            self._examine(snapshot_of(handle))
        try:
            super().destroy(handle)
        except LayoutError as fault:
            if not self._finishing:
                raise
            self._note(f"its destructor faults: {fault}", block)

    def _examine(self, snapshot: Snapshot) -> None:
        """While others hold an object, they can still mend it, so the last one out checks it."""
        if getattr(snapshot, "use_count", 1) > 1 and not self._finishing:
            return
        storage = snapshot.storage if isinstance(snapshot, TensorSnapshot) else None
        for text in snapshot.problems:
            if not (storage and text in storage.problems):
                self._note(text, self.heap.find(snapshot.address))
        if storage:
            self._examine(storage)

    def _note(self, text: str, block: Block | None) -> None:
        self._problems[Problem(text, repr(block))] = None


class AuditedSimulator(Simulator):
    MACHINE = Audit
    machine: Audit


def left_behind(who: str, release: Release, problems: Sequence[Problem]) -> AssertionError:
    unlisted = [f"and {len(problems) - _LISTED:,} more"] if len(problems) > _LISTED else []
    headline = f"{who} left {counted(len(problems), 'problem')} in a simulator of torch {release}"
    return failure(headline, [*problems[:_LISTED], *unlisted])


@contextlib.contextmanager
def audited_simulator(release: ReleaseLike = None) -> Iterator[Simulator]:
    """What the `c10_sim` fixture does, for unittest or for each of Hypothesis's examples."""
    __tracebackhide__ = True
    sim = AuditedSimulator(release)
    try:
        yield sim
    finally:
        problems = sim.machine.finish()
    if problems:
        raise left_behind("this code", sim.release, problems)
