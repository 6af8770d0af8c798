"""Run one random chain of views in a simulator and in real torch, comparing after each step.

For a longer campaign than the tests run: `python -m tests.aten.chains FIRST_SEED COUNT`.
"""

import collections
import ctypes
import math
import random
import sys
import warnings

import layout
from layout.errors import LimitExceeded
from layout.rules.contiguity import FLAGS
from tests.aten.operations import DTYPES, FORMATS, Operations

STEPS = 12
MOST_VALUES = 2000
STYLES = (("cpu", 0), ("cpu", 0), ("cpu", 0.1), ("meta", 0), ("meta", 0.1))
"""The device, and how often a number is extreme."""


class Disagreement(AssertionError):
    pass


class Chain:
    def __init__(self, torch, sim, tally):
        self.torch, self.sim, self.tally = torch, sim, tally
        self.names = {name: getattr(torch, name) for name in (*DTYPES, *FORMATS)}
        self.pairs = []
        self.script = []

    def step(self, source, t=(None, None)):
        """Run `source` on both sides. Gives the two results, or None if it threw."""
        written = layout.inspect(t[1]).storage.nbytes if "resize_" in source else 0
        try:
            ours, our_error = self._run(source, self.sim, t[0])
        except LimitExceeded:  # Real torch would allocate all that.
            return None
        may_copy = source.startswith(("t.contiguous", "t.reshape"))
        if our_error and may_copy and t[1].device.type == "cpu" and layout.inspect(t[1]).problems:
            return None  # Real torch would copy from past the end of the storage.
        self.script.append(source)
        theirs, their_error = self._run(source, self.torch, t[1])
        self._agree("error", _kind(our_error), _kind(their_error), f"{our_error} / {their_error}")
        self.tally["errors" if their_error else "results"] += 1
        if their_error:
            self.script[-1] += "  # throws"
        else:
            self.pairs.append((ours, theirs))
        if "resize_" in source:  # Even if it throws, it changes its tensor, and all versions.
            self._fill_unwritten(*t, written)
            self._compare(*t)
            for our, their in self.pairs:
                self._agree("version", our.version(), their._version)
        elif not their_error:
            if t[0] is None:
                self._fill_unwritten(ours, theirs, 0)
            self._compare(ours, theirs)
        return None if their_error else (ours, theirs)

    def _run(self, source, module, t):
        names = {"t": t, "empty": module.empty, "empty_strided": module.empty_strided}
        try:
            return eval(source, self.names, names), None
        except LimitExceeded:
            raise
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            return None, error.with_traceback(None)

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
            format_ = self.names[name]
            contiguous = theirs.is_contiguous(memory_format=format_)
            self._agree(name, ours.is_contiguous(memory_format=format_), contiguous)
        # Python has no getter for the other flags, so they are read from the real struct.
        for flag in FLAGS:
            self._agree(flag, bool(getattr(ours.raw, flag)), real.flags[flag])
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
        if real.problems or theirs.numel() > MOST_VALUES:
            return
        if theirs.numel() and theirs.dim() in (4, 5):
            self._compare_suggestion(ours, theirs)
        if real.device == "cpu":
            self._compare_values(ours, theirs)

    def _compare_suggestion(self, ours, theirs):
        """Python can see the format that C++ suggests only as the strides that this gives."""
        torch = self.torch
        real = theirs.new_empty(0).resize_as_(theirs, memory_format=torch.preserve_format)
        suggested = self.sim.empty(ours.sizes(), memory_format=ours.suggest_memory_format())
        self._agree("suggested format", suggested.strides(), real.stride())

    def _compare_values(self, ours, theirs):
        if theirs.numel():
            real = self.torch.empty(theirs.shape, dtype=theirs.dtype).copy_(theirs)
            values = ctypes.string_at(real.data_ptr(), real.numel() * real.element_size())
            self._agree("values", ours.numpy().tobytes(), values)
            self.tally["values"] += 1

    def _fill_unwritten(self, ours, theirs, start):
        """Give both sides the same noise where a factory or `resize_` left the data unwritten."""
        storage, real = ours.storage(), layout.inspect(theirs).storage
        self._agree("nbytes", storage.sym_nbytes().maybe_as_int(), real.nbytes)
        if real.device == "cpu" and real.nbytes > start:
            noise = random.Random(real.nbytes).randbytes(real.nbytes - start)
            self.sim.heap.write(storage.data() + start, noise)
            ctypes.memmove(real.data_ptr + start, noise, len(noise))

    def _agree(self, what, ours, theirs, detail=""):
        if ours != theirs:
            steps = "\n".join(f"  t = {line}" for line in self.script)
            raise Disagreement(
                f"{what}: ours {ours!r:.200}, torch's {theirs!r:.200}\n{steps}\n{detail}"
            )


def _can_be_asked(real):
    """A failed `resize_` can leave a stride below -2^62, which `stride()` follows as a pointer."""
    return min(real.storage_offset, *real.sizes, *real.strides, 0) >= -(2**62)


def _kind(error):
    """IndexError comes first, as the simulator's is a RuntimeError too."""
    kinds = (IndexError, RuntimeError, ValueError, TypeError)
    return next((kind.__name__ for kind in kinds if isinstance(error, kind)), None)


def run(torch, seed, tally):
    device, wild = STYLES[seed % len(STYLES)]
    operations = Operations(random.Random(seed), device, wild)
    with layout.Simulator(torch.__version__, max_bytes=1 << 18) as sim:
        chain = Chain(torch, sim, tally)
        pair = chain.step(operations.factory())
        for _ in range(STEPS if pair else 0):
            pair = chain.step(operations.view(pair[1].shape), pair) or pair
            real = layout.inspect(pair[1])
            is_sane = min(real.sizes, default=0) >= 0 and math.prod(real.sizes) == real.numel
            if not (is_sane and _can_be_asked(real)):
                break  # What torch does next with such a tensor is undefined.


def campaign(first, count):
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
