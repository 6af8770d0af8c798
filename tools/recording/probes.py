"""What the binary check's steps cannot show: as probes.cpp finds it, and as the model has it."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import layout
from layout.abi import Release
from layout.rules.words import INT64_MIN
from layout.verify import children
from layout.verify.binary import real
from layout.verify.build import TorchBuild
from layout.verify.toolchain import ProbeError
from tools.recording.transcript import Entry, Fact, Transcript, build_of


def record(transcript: Transcript, build: TorchBuild, workdir: Path) -> None:
    source = Path(__file__).with_name("probes.cpp")
    flags = ("-finstrument-functions", "-fPIE", "-pie")
    ended = children.run(real.linked(build, source, workdir / "probes", *flags), real.TIMEOUT)
    if ended.status != 0:
        raise ProbeError(f"{source.name} failed: {ended.signal or ended.stderr}")
    (entries,) = transcript.episodes.values()
    for entry, answer in zip(entries, ended.stdout.splitlines(), strict=True):
        entry.replace(build_of(build.release), [("answer", answer.removesuffix(", "))])


def replay(entries: Sequence[Entry], release: Release) -> Iterator[tuple[Entry, set[Fact]]]:
    with layout.Simulator(release) as sim:
        answers = list(_answers(sim))
    for entry, answer in zip(entries, answers, strict=True):
        yield entry, {("answer", answer)}


def _answers(sim: layout.Simulator) -> Iterator[str]:
    """In the order of probes.cpp."""
    release, traits = sim.release, sim.release.traits
    original, target, only = sim.symbol("x"), sim.symbol("y"), sim.storage()
    source, replaced = (block for block in sim.heap.blocks if block.kind == "SymNodeImpl")
    kept = [target.copy()]
    yield _writes(sim, lambda: kept.append(original.copy()), {source: "counts"})
    both = {source: "counts", replaced: "old counts"}
    yield _writes(sim, lambda: target.copy_from(original), both)
    yield _writes(sim, only.destroy, {only.block: "counts"})
    yield "yes" if traits.has_inline_fast_paths else "no"
    negates = traits.negation_checks_overflow and int(-sim.sym_int(INT64_MIN)) == INT64_MIN
    yield "yes" if negates else "no"
    bit = traits.pyobject_bit and release.count_bits(traits.pyobject_bit)
    yield hex(1 << bit.bit_offset % 64 if bit else 0)


def _writes(sim: layout.Simulator, act: Callable[[], object], counted: Mapping[Any, str]) -> str:
    """The order in which `act` stores a pointer in a SymInt, and changes the blocks' counts."""
    with sim.trace() as trace:
        act()
    memory = {block: bytearray(trace.initial[block]) for block in counted}
    words, changes = range(8, sim.release.struct("intrusive_ptr_target").size, 8), []
    for event in (event for event in trace if event.op == "write"):
        at = event.offset // 8 * 8
        if event.field == "data_" and event.after:
            changes.append("word=pointer")
        elif event.block in counted and at in words:
            memory[event.block][event.offset : event.offset + len(event.contents)] = event.contents
            (word,) = struct.unpack_from("<Q", memory[event.block], at)
            changes.append(f"{counted[event.block] if at == 8 else 'weak'}={word:#x}")
    return ", ".join(changes)
