"""Random operations, as Python source that a simulator and torch can both run.

Most arguments suit the tensor, so that chains get long. The rest are wrong or near a limit.
"""

import math
from itertools import pairwise

SMALL = (0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 5)
HUGE = (2**20, 2**31, 2**32 + 1, 2**43 - 1, 2**43, 2**60, 2**61, 2**62 - 1, 2**62, 2**63 - 1)
LOW = (-(2**32), -(2**62), -(2**62) - 1, -(2**63))
"""The last two reach torch as SymInts on the heap. They would turn a meta tensor symbolic."""
DTYPES = ("uint8", "int16", "float32", "float32", "float64", "int64", "complex64", "complex128")
FORMATS = ("contiguous_format", "channels_last", "channels_last_3d", "preserve_format")
_NAMES = """
    transpose permute view reshape expand narrow select index index squeeze unsqueeze as_strided
    contiguous resize_ plain plain movedim diagonal unfold unflatten flatten retype split sections
    unbind like repeat to assign assign fill in_place
"""
NAMES = _NAMES.split()
_IN_PYTHON_ON_META = ("like", "repeat", "fill")
"""For meta tensors, torch has a second version of these, which is not the one that is simulated."""
_PLAIN = """
    t.t() t.T t.H t.mT t.mH t.adjoint() t.real t.imag t.conj() t.conj().imag t.detach() t.data
    t.ravel() view_as_real(t) view_as_complex(t) view_as_complex(t[...,:2]) t.resolve_conj()
    t.resolve_neg()
"""


class Operations:
    """`wild` is the chance that a number is replaced by an extreme one."""

    def __init__(self, random, device, wild):
        self.random, self.device, self.wild = random, device, wild

    def factory(self):
        sizes = self.shape()
        common = f"dtype={self.random.choice(DTYPES)}, device={self.device!r}"
        if self.chance(0.6):
            return f"empty({sizes}, {common}, memory_format={self.format(len(sizes))})"
        return f"empty_strided({sizes}, {self.strides(sizes, 30)}, {common})"

    def view(self, sizes):
        name = self.random.choice(NAMES)
        if self.device == "meta" and name in _IN_PYTHON_ON_META:
            name = "index"
        return getattr(self, f"_{name}")(list(sizes))

    # Arguments

    def chance(self, probability):
        return self.random.random() < probability

    def number(self, usual):
        if self.chance(self.wild):
            return self.random.choice(HUGE)
        if self.chance(self.wild / 5):
            return self.random.choice(LOW[:2] if self.device == "meta" else LOW)
        usual = self.random.randint(-3, 7) if self.chance(0.015) else usual
        return min(max(usual, -(2**63)), 2**63 - 1)

    def shape(self):
        rank = self.random.choice((*range(10), 4, 4, 5, 5))
        choices = SMALL if self.chance(0.3) else SMALL[1:]
        sizes = [self.random.choice(choices[:9] if rank > 5 else choices) for _ in range(rank)]
        return [self.number(size) for size in sizes]

    def strides(self, sizes, most):
        count = len(sizes) + self.chance(0.02)
        return [self.number(self.random.randint(0, most)) for _ in range(count)]

    def format(self, rank):
        fitting = {4: FORMATS[:2], 5: FORMATS[:3:2]}.get(rank, FORMATS[:1])
        return self.random.choice(FORMATS if self.chance(0.1) else fitting)

    def dim(self, sizes):
        """A dimension, counted from either end, and its size."""
        rank = max(len(sizes), 1)
        dim = self.random.randrange(-rank, rank)
        wrong = self.random.choice((rank, -rank - 1, 2**40, -(2**63)))
        return wrong if self.chance(0.04) else dim, sizes[dim] if sizes else 1

    def position(self, size):
        return self.number(self.random.randint(-abs(size) - self.chance(0.1), abs(size)))

    def regrouped(self, sizes):
        """Another shape with as many elements, made by splitting and merging dimensions."""
        sizes = list(sizes)
        if self.chance(0.2):
            self.random.shuffle(sizes)
        for _ in range(self.random.randrange(4)):
            d = self.random.randint(0, len(sizes))
            if self.chance(0.5):
                sizes[d : d + 2] = [math.prod(sizes[d : d + 2])]
            elif sizes[d:] and sizes[d] % 2 == 0:
                sizes[d : d + 1] = [2, sizes[d] // 2]
            elif sizes[d:] == [1]:
                del sizes[d]
        if sizes and self.chance(0.3):
            sizes[self.random.randrange(len(sizes))] = -1
        return [self.number(size) if self.chance(0.3) else min(size, HUGE[-1]) for size in sizes]

    def spread(self, numbers):
        """Torch takes both `f(2, 3)` and `f([2, 3])`."""
        return str(numbers)[1:-1] if numbers and self.chance(0.5) else str(numbers)

    # Views

    def _transpose(self, sizes):
        return f"t.transpose({self.dim(sizes)[0]}, {self.dim(sizes)[0]})"

    def _permute(self, sizes):
        rank = len(sizes)
        dims = [d - rank * self.chance(0.2) for d in self.random.sample(range(rank), rank)]
        if self.chance(0.15):
            dims[: self.random.randrange(2)] = [self.dim(sizes)[0]]
        return f"t.permute({self.spread(dims)})"

    def _view(self, sizes):
        return f"t.view({self.spread(self.regrouped(sizes))})"

    def _reshape(self, sizes):
        return f"t.reshape({self.spread(self.regrouped(sizes))})"

    def _expand(self, sizes):
        sizes = [1] * self.random.choice((0, 0, 1, 2)) + sizes[self.chance(0.03) :]
        grown = [self.number(self.random.choice(SMALL)) if n == 1 else n for n in sizes]
        return f"t.expand({self.spread([-1 if self.chance(0.1) else n for n in grown])})"

    def _narrow(self, sizes):
        dim, size = self.dim(sizes)
        start = self.position(size)
        room = -start if start < 0 else size - start
        length = self.number(self.random.randint(0, max(room, 0) + self.chance(0.1)))
        return f"t.narrow({dim}, {start}, {length})"

    def _select(self, sizes):
        dim, size = self.dim(sizes)
        return f"t.select({dim}, {self.position(size)})"

    def _index(self, sizes):
        count = self.random.randint(0, len(sizes) + self.chance(0.1))
        items = [self._item(size) for size in [*sizes, 1][:count]]
        for extra in ("None", "None", "..."):  # With two ellipses, torch reads past its sizes.
            if self.chance(0.15):
                items.insert(self.random.randint(0, len(items)), extra)
        return f"t[{', '.join(items) or '()'}{',' * (len(items) == 1 and self.chance(0.3))}]"

    def _item(self, size):
        if self.chance(0.2):
            return str(self.position(size) if self.chance(0.3) else self.random.choice((0, -1)))
        start, stop = (self.position(size + 1) if self.chance(0.25) else "" for _ in range(2))
        step = self.number(self.random.randint(1, 3)) if self.chance(0.3) else ""
        return f"{start}:{stop}:{step}"

    def _squeeze(self, sizes):
        dims = [self.dim(sizes)[0] for _ in range(self.random.randrange(4))]
        return f"t.squeeze({self.random.choice(('', self.dim(sizes)[0], self.spread(dims)))})"

    def _unsqueeze(self, sizes):
        return f"t.unsqueeze({self.dim([*sizes, 1])[0]})"

    def _as_strided(self, _):
        sizes = self.shape()
        offset = f", {self.number(self.random.randrange(4))}" if self.chance(0.6) else ""
        return f"t.as_strided({sizes}, {self.strides(sizes, 3)}{offset})"

    def _contiguous(self, sizes):
        return f"t.contiguous(memory_format={self.format(len(sizes))})"

    def _resize_(self, sizes):
        sizes = self.random.choice((sizes, self.shape(), self.shape()))
        memory_format = f", memory_format={self.format(len(sizes))}" if self.chance(0.4) else ""
        return f"t.resize_({self.spread(sizes)}{memory_format})"

    def _plain(self, sizes):
        return self.random.choice(_PLAIN.split())

    def _movedim(self, sizes):
        if self.chance(0.5):
            return f"t.movedim({self.dim(sizes)[0]}, {self.dim(sizes)[0]})"
        count = self.random.randrange(4)
        source, places = (
            [self.dim(sizes)[0] for _ in range(count + self.chance(0.03))] for _ in "ab"
        )
        return f"t.moveaxis({source}, {places})"

    def _diagonal(self, sizes):
        offset = self.number(self.random.choice((0, 0, 1, -1, 2, -3)))
        return f"t.diagonal({offset}, {self.dim(sizes)[0]}, {self.dim(sizes)[0]})"

    def _unfold(self, sizes):
        dim, size = self.dim(sizes)
        window = self.number(self.random.randint(0, abs(size) + self.chance(0.1)))
        return f"t.unfold({dim}, {window}, {self.number(self.random.randint(1, 3))})"

    def _unflatten(self, sizes):
        dim, size = self.dim(sizes)
        return f"t.unflatten({dim}, {self.regrouped([size, 1])})"

    def _flatten(self, sizes):
        dims = [self.dim(sizes)[0] for _ in range(self.random.randrange(3))]
        return f"t.flatten({str(dims)[1:-1]})"

    def _retype(self, sizes):
        return f"t.view({self.random.choice(DTYPES)})"

    def _split(self, sizes):
        dim, size = self.dim(sizes)
        if self.chance(0.5):
            return f"t.split({self.number(self.random.randint(0, abs(size) + 1))}, {dim})"
        cuts = sorted(self.random.randint(0, abs(size)) for _ in range(self.random.randrange(3)))
        parts = [self.number(end - start) for start, end in pairwise([0, *cuts, size])]
        return f"t.{self.random.choice(('split', 'split_with_sizes'))}({parts}, {dim})"

    def _sections(self, sizes):
        (dim, size), count = self.dim(sizes), self.random.choice((-1, 0, *(1, 2, 2, 3, 4) * 4))
        if self.chance(0.3):
            return f"t.chunk({count}, {dim})"
        if self.chance(0.4):
            count = [self.position(size + 1) for _ in range(self.random.randrange(3))]
        if self.chance(0.5):
            return f"t.tensor_split({count}, {dim})"
        return f"t.{self.random.choice('hvd')}split({count})"

    def _unbind(self, sizes):
        return f"t.unbind({self.dim(sizes)[0]})"

    def _like(self, sizes):
        format_ = "" if self.chance(0.6) else f"memory_format={self.format(len(sizes))}"
        return self.random.choice((f"t.clone({format_})", f"zeros_like(t, {format_})"))

    def _repeat(self, sizes):
        count = len(sizes) + self.random.choice((0, 0, 0, 0, 1, 1, -1))
        counts = [self.number(self.random.choice((0, *(1, 1, 1, 2) * 4))) for _ in range(count)]
        return f"t.repeat({self.spread(counts)})"

    def _to(self, sizes):
        options = [self.random.choice(DTYPES)] * self.chance(0.3) + ["copy=True"] * self.chance(0.2)
        options += [f"memory_format={self.format(len(sizes))}"] * self.chance(0.7)
        return f"t.to({', '.join(options)})"

    # Changes in place

    def _assign(self, sizes):
        target = self._index(sizes)
        return f"{target} = {self._value(target, sizes)}"

    def _fill(self, sizes):
        value = self._value("t", sizes)
        return self.random.choice((f"t.fill_({value})", f"t.copy_({value})", "t.zero_()"))

    def _value(self, target, sizes):
        """A number, a new tensor, or a view that may overlap the target."""
        number = self.random.choice((7, 7, 2.5, True, 300))
        counted = f"arange({target}.numel()).view({target}.shape)"
        others = (f"tensor({number})", f"full([1, 1], {number})", counted, target)
        return self.random.choice((number, number, number, *others, self._index(sizes), "t.T"))

    def _in_place(self, sizes):
        rules = (self._transpose, self._squeeze, self._unsqueeze, lambda _: "t.t()")
        return self.random.choice(rules)(sizes).replace("(", "_(", 1)
