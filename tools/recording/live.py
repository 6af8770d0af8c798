"""Behaviour that lives above libc10, so that only an imported torch can show it."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import layout
from layout.abi import Release
from layout.rules.contiguity import FLAGS
from layout.verify import children
from layout.verify.build import TorchBuild
from layout.verify.toolchain import ProbeError
from tools.recording.transcript import Entry, Fact, Transcript, build_of

_TIMEOUT = 120
_CHILD = """
import ctypes, json, sys, torch
size, lines = json.load(sys.stdin)
for line in lines:
    tensor = eval(line, vars(torch))
    print(tensor._version, ctypes.string_at(tensor._cdata, size).hex())
"""


def record(transcript: Transcript, build: TorchBuild, workdir: Path) -> None:
    (entries,) = transcript.episodes.values()
    script = json.dumps([build.release.struct("TensorImpl").size, [e.text for e in entries]])
    environment = os.environ | {"PYTHONPATH": str(build.folder.parent)}
    command = [sys.executable, "-c", _CHILD]
    ended = children.run(command, _TIMEOUT, script, env=environment, cwd=workdir)
    if ended.status != 0:
        raise ProbeError(f"torch failed: {ended.signal or ended.stderr[-500:]}")
    for entry, line in zip(entries, ended.stdout.splitlines(), strict=True):
        version, data = line.split()
        facts = _facts(build.release, int(version), bytes.fromhex(data))
        entry.replace(build_of(build.release), facts)


def replay(entries: Sequence[Entry], release: Release) -> Iterator[tuple[Entry, set[Fact]]]:
    for entry in entries:
        with layout.Simulator(release) as sim:
            tensor = eval(entry.text, {"empty": sim.empty, "sparse_coo": "sparse_coo"})
            facts = _facts(release, tensor.version(), bytes(tensor))
        yield entry, facts


def _facts(release: Release, version: int, data: bytes) -> set[Fact]:
    struct = release.struct("TensorImpl")
    rank = struct["sizes_and_strides_.size_"].read(data)
    slots = [slot.read(data) for slot in struct["sizes_and_strides_.inlineStorage_"].elements()]
    return {
        ("shape", f"sizes={slots[:rank]}"),
        ("shape", f"strides={slots[5 : 5 + rank]}"),
        ("version", str(version)),
        *(("flags", flag) for flag in FLAGS if struct[flag].read(data)),
    }
