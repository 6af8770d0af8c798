"""Run one random chain of views in a simulator and in real torch, comparing after each step.

For a longer campaign than the tests run: `python -m tests.aten.chains FIRST_SEED COUNT`.
"""

import collections
import ctypes
import math
import random
import re
import sys
import warnings

import layout
from layout.errors import LimitExceeded
from tests.aten import scripts
from tests.aten.operations import FORMATS, Operations

STEPS = 12
MOST_VALUES = 2000
STYLES = (("cpu", 0), ("cpu", 0), ("cpu", 0.1), ("meta", 0), ("meta", 0.1))
"""The device, and how often a number is extreme."""
_TOUCHES_DATA = re.compile(
    r"contiguous\(|reshape|flatten|ravel|resolve|clone|repeat|\.to\(|fill|zero|copy_| = "
)
_DECLINED = re.compile("order of the writes|is not simulated")
"""The simulator refuses these on purpose, though torch goes on."""
_TAME_BYTES = range(0x30, 0x41)
"""In no dtype do these make a NaN, or a float that no integer can hold."""


class Disagreement(AssertionError):
    pass


class Chain:
    def __init__(self, torch, sim, tally):
        self.torch, self.sim, self.tally = torch, sim, tally
        self.pairs = []
        self.script = []

    def step(self, source, t=(None, None)):
        """Run `source` on both sides. Gives the two tensors that the next step takes."""
        before = t[1] is not None and layout.inspect(t[1])
        if before and _TOUCHES_DATA.search(source) and _is_unsafe(before):
            return t
        ours, our_error = scripts.run(self.sim, source, t[0])
        if isinstance(our_error, LimitExceeded) or _DECLINED.search(str(our_error)):
            return t
        self.script.append(source)
        theirs, their_error = scripts.run(self.torch, source, t[1])
        kinds = map(scripts.kind, (our_error, their_error))
        self._agree("error", *kinds, f"{our_error} / {their_error}")
        self.tally["errors" if their_error else "results"] += 1
        self.script[-1] += "  # throws" * bool(their_error)
        if scripts.is_in_place(source):  # Even if it throws, it may have changed its tensor.
            self._fill_unwritten(*t, before.storage.nbytes)
            self._compare(*t)
            for our, their in self.pairs:
                self._agree("version", our.version(), their._version)
        elif not their_error:
            pieces = [each if isinstance(each, tuple) else (each,) for each in (ours, theirs)]
            self._agree("pieces", *map(len, pieces))
            for pair in zip(*pieces, strict=True):
                self.pairs.append(pair)
                if t[0] is None:
                    self._fill_unwritten(*pair, 0)
                self._compare(*pair)
        return scripts.followed(ours, t[0]), scripts.followed(theirs, t[1])

    def _compare(self, ours, theirs):
        real = layout.inspect(theirs)
        if not _can_be_asked(real):
            self._agree("fields", (ours.sizes(), ours.strides()), (real.sizes, real.strides))
            return
        self._agree("sizes", ours.sizes(), tuple(theirs.shape))
        self._agree("strides", ours.strides(), theirs.stride())
        self._agree("offset", ours.storage_offset(), theirs.storage_offset())
        self._agree("numel", ours.numel(), theirs.numel())
        self._agree("version", ours.version(), theirs._version)
        for name in FORMATS:
            format_ = getattr(self.torch, name)
            contiguous = theirs.is_contiguous(memory_format=format_)
            self._agree(name, ours.is_contiguous(memory_format=format_), contiguous)
        for flag, value in real.flags.items():  # Python has no getter for most of these.
            self._agree(flag, getattr(ours.raw, flag), value)
        self._agree("keys", ours.key_set(), real.key_set)
        self._agree("dtype", ours.dtype(), real.dtype)
        self._agree("nbytes", ours.storage().sym_nbytes().maybe_as_int(), real.storage.nbytes)
        self._agree(
            "same TensorImpl",
            [each.address == ours.address for each, _ in self.pairs],
            [each._cdata == theirs._cdata for _, each in self.pairs],
        )
        self._agree(
            "same storage",
            [each.raw.storage_ == ours.raw.storage_ for each, _ in self.pairs],
            [self.torch._C._is_alias_of(each, theirs) for _, each in self.pairs],
        )
        self._agree(
            "same version counter",
            [each.raw.version_counter_ == ours.raw.version_counter_ for each, _ in self.pairs],
            [self._counter(each) == self._counter(theirs) for _, each in self.pairs],
        )
        if real.problems or theirs.numel() > MOST_VALUES:
            return
        if theirs.numel() and theirs.dim() in (4, 5):
            self._compare_suggestion(ours, theirs)
        if real.device == "cpu":
            self._compare_values(ours, theirs, real.storage)

    def _compare_suggestion(self, ours, theirs):
        """Python can see the format that C++ suggests only as the strides that this gives."""
        torch = self.torch
        real = theirs.new_empty(0).resize_as_(theirs, memory_format=torch.preserve_format)
        suggested = self.sim.empty(ours.sizes(), memory_format=ours.suggest_memory_format())
        self._agree("suggested format", suggested.strides(), real.stride())

    def _counter(self, tensor):
        field = self.sim.release.struct("TensorImpl")["version_counter_"]
        return ctypes.string_at(tensor._cdata + field.offset, field.size)

    def _compare_values(self, ours, theirs, storage):
        if storage.nbytes:
            data = self.sim.heap.read(ours.storage().data(), storage.nbytes)
            self._agree("bytes", data, ctypes.string_at(storage.data_ptr, storage.nbytes))
        if 0 < theirs.numel() < 100:
            self._agree(
                "values", str(ours.tolist()), str(theirs.resolve_conj().resolve_neg().tolist())
            )
            self.tally["values"] += 1

    def _fill_unwritten(self, ours, theirs, start):
        """Give both sides the same noise where a factory or `resize_` left the data unwritten."""
        storage, real = ours.storage(), layout.inspect(theirs).storage
        self._agree("nbytes", storage.sym_nbytes().maybe_as_int(), real.nbytes)
        if real.device == "cpu" and real.nbytes > start:
            noise = bytes(random.Random(real.nbytes).choices(_TAME_BYTES, k=real.nbytes - start))
            self.sim.heap.write(storage.data() + start, noise)
            ctypes.memmove(real.data_ptr + start, noise, len(noise))

    def _agree(self, what, ours, theirs, detail=""):
        if ours != theirs:
            steps = "\n".join(f"  {line}" for line in self.script)
            raise Disagreement(
                f"{what}: ours {ours!r:.200}, torch's {theirs!r:.200}\n{steps}\n{detail}"
            )


def _can_be_asked(real):
    """A failed `resize_` can leave a stride below -2^62, which `stride()` follows as a pointer."""
    return min(real.storage_offset, *real.sizes, *real.strides, 0) >= -(2**62)


def _is_unsafe(real):
    """Real torch would run past the end of the storage, or for hours."""
    return real.device == "cpu" and (real.problems or real.numel > 100 * MOST_VALUES)


def run(torch, seed, tally):
    device, wild = STYLES[seed % len(STYLES)]
    operations = Operations(random.Random(seed), device, wild)
    with layout.Simulator(torch.__version__, max_bytes=1 << 18) as sim:
        chain = Chain(torch, sim, tally)
        pair = chain.step(operations.factory())
        for _ in range(0 if pair[0] is None else STEPS):
            pair = chain.step(operations.view(pair[1].shape), pair)
            real = layout.inspect(pair[1])
            is_sane = min(real.sizes, default=0) >= 0 and math.prod(real.sizes) == real.numel
            if not (is_sane and _can_be_asked(real)):
                break  # What torch does next with such a tensor is undefined.


def campaign(first, count, run=run):
    import torch

    warnings.simplefilter("ignore")
    tally = collections.Counter()
    for seed in range(first, first + count):
        try:
            run(torch, seed, tally)
        except Disagreement as disagreement:
            tally["disagreements"] += 1
            print(f"seed {seed}, {disagreement}", flush=True)
    print(f"torch {torch.__version__}, {count} chains: {dict(tally)}")
    return tally["disagreements"]


if __name__ == "__main__":
    sys.exit(bool(campaign(*map(int, sys.argv[1:]))))
