"""Assertions on what a block of code asks of the allocator."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from layout.api.inspect import inspect
from layout.api.simulator import Simulator
from layout.api.tracing import tracing
from layout.c10.handle import Handle
from layout.errors import unknown_name
from layout.memory.events import LIBC_CALLS, Event
from layout.testing.failure import columns, failure
from layout.wording import counted

__tracebackhide__ = True

ALLOCATIONS = ("malloc", "realloc")

_Call = tuple[str, int | None]


@contextlib.contextmanager
def assert_libc_calls(subject: object, expected: Iterable[str | tuple[str, int]]) -> Iterator[None]:
    """The `with` block makes exactly these calls, in order, each `"free"` or `("malloc", 112)`.

    `subject` is a Simulator, or any of its objects. Destructors of collected handles do not count.
    """
    wanted = [_parse(call) for call in ([expected] if isinstance(expected, str) else expected)]
    if not isinstance(subject, Simulator | Handle):
        raise TypeError(
            f"libc calls can be seen only in a simulator, not for a {type(subject).__name__}: a "
            "compiler inlines many of them. Run the same steps on sim.from_torch(tensor)."
        )
    with _libc_calls(subject) as made:
        yield
    rows = [
        ("" if _matches(event, call) else "!", n, _spell(call), *_describe(event))
        for n, (call, event) in enumerate(zip_longest(wanted, made), 1)
    ]
    if wrong := [row[1] for row in rows if row[0]]:
        headline = (
            f"the libc calls differ from call {wrong[0]} on: "
            f"{len(wanted)} expected, {len(made)} made"
        )
        raise failure(headline, columns([("", "", "expected", "made", "", ""), *rows]))


@contextlib.contextmanager
def assert_no_allocation(subject: object) -> Iterator[None]:
    """The `with` block allocates nothing.

    For a Simulator or one of its objects, that is any `malloc` or `realloc`. For a real tensor or
    storage, it is any tensor data on this thread, and any new block that `subject` points to.
    """
    if isinstance(subject, Simulator | Handle):
        with _libc_calls(subject) as made:
            yield
        found = columns(_describe(event) for event in made if event.op in ALLOCATIONS)
    else:
        from layout.sources.allocations import data_allocations

        before = _blocks_of(subject)
        with data_allocations() as data:
            yield
        found = [f"{nbytes:,} bytes of tensor data on {device}" for nbytes, device in data]
        found += [block for block in _blocks_of(subject) if block not in before]
    if found:
        raise failure(f"expected no allocation, but saw {counted(len(found), 'block')}", found)


@contextlib.contextmanager
def _libc_calls(subject: Simulator | Handle) -> Iterator[list[Event]]:
    """Gives a list that is filled when the block ends."""
    calls: list[Event] = []
    with tracing(subject.machine) as events:
        yield calls
    calls += (event for event in events if event.op in LIBC_CALLS and not event.collected)


def _blocks_of(real: object) -> list[str]:
    return [
        f"{len(region.data):,} bytes of {region.kind} at {region.address:#x}, behind {region.via}"
        for region in inspect(real).regions
    ]


def _parse(call: str | tuple[str, int]) -> _Call:
    match call:
        case str(op):
            nbytes = None
        case (str(op), int(nbytes)):
            pass
        case _:
            raise TypeError(f"write a call as 'free' or ('malloc', 112), not as {call!r}")
    if op not in LIBC_CALLS:
        raise unknown_name("libc call", op, LIBC_CALLS)
    return op, nbytes


def _matches(event: Event | None, call: _Call | None) -> bool:
    return event is not None and call in ((event.op, event.nbytes), (event.op, None))


def _spell(call: _Call | None) -> str:
    return " ".join(str(part) for part in call if part) if call else "-"


def _describe(event: Event | None) -> tuple[str, str, str]:
    if event is None:
        return "-", "", ""
    kind = event.block.kind if event.block else "failed"
    return _spell((event.op, event.nbytes)), kind, f"{event.file}:{event.line}"
