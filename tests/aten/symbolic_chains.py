"""Run one random chain of views on a symbolic tensor, beside a fake tensor and eager torch.

After each step, three things must hold:

- at the hints, the result is the fake tensor's;
- at any other sizes that our guards admit, it is eager torch's;
- for as long as torch has no guard, ours admit all sizes from 2 up.

The same chain is then run on symbols with no hints, and must get as far as torch's does.

For a longer campaign than the tests run: `python -m tests.aten.symbolic_chains FIRST_SEED COUNT`.
"""

import functools
import itertools
import logging
import random
import sys
from typing import NamedTuple

import sympy

import layout
from tests.aten import scripts
from tests.aten.chains import Disagreement, campaign
from tests.aten.operations import Operations

STEPS = 5
SYMBOLS = ("n", "m", "k")
GRID = list(itertools.product((1, 2, 3, 4, 6, 7, 9), repeat=len(SYMBOLS)))
SIZES_TRIED = 12
_NAMES = """
    transpose permute view view reshape reshape expand narrow select index index index squeeze
    unsqueeze contiguous plain movedim diagonal unfold unflatten flatten retype split sections
    unbind like like repeat to in_place
"""


class Spelled(int):
    """A number that is written as an expression which has its value at the hints."""

    def __repr__(self):
        return self.text

    __str__ = __repr__

    def __format__(self, spec):
        return self.text


class SymbolicOperations(Operations):
    def __init__(self, random, hints):
        super().__init__(random, "cpu", wild=0)
        self.hints, self.sizes = hints, []

    def factory(self):
        rank = self.random.choice((1, 2, 2, 2, 3, 3, 4))
        sizes = ", ".join(self.random.choices((*SYMBOLS, *SYMBOLS, "1", "2", "3"), k=rank))
        dtype = self.random.choice(("float32", "float32", "complex64"))
        return f"empty([{sizes}], dtype={dtype}, memory_format={self.format(rank)})"

    def view(self, sizes):
        self.sizes = list(sizes)
        return getattr(self, f"_{self.random.choice(_NAMES.split())}")(self.sizes)

    def format(self, rank):
        return "channels_last" if rank == 4 and self.chance(0.5) else "contiguous_format"

    def position(self, size):
        return self.number(self.random.choice((0, 1, 2, -1, super().position(size))))

    def regrouped(self, sizes):
        return [self.number(int(size)) for size in super().regrouped(sizes)]

    def number(self, usual):
        known = {f"t.size({d})": size for d, size in enumerate(self.sizes)} | self.hints
        products = {f"{a}*{b}": known[a] * known[b] for a, b in itertools.combinations(known, 2)}
        others = {
            form.format(name): eval(form.format(value))
            for name, value in known.items()
            for form in ("-{}", "{}-1", "{}//2")
        }
        for spellings, probability in ((known, 0.9), (products, 0.9), (others, 0.4)):
            texts = [text for text, value in spellings.items() if value == usual]
            if texts and usual != -1 and self.chance(probability):
                number = Spelled(usual)
                number.text = self.random.choice(texts)
                return number
        return usual


class Layout(NamedTuple):
    sizes: list
    strides: list
    offset: object
    is_view: bool

    def at(self, values):
        def value(number):
            return int(number.xreplace(values))

        numbers = [*map(value, self.sizes)], [*map(value, self.strides)], value(self.offset)
        return Layout(*numbers, self.is_view)

    def essence(self):
        """Without the numbers that lead to no element. Fake and eager torch differ in those."""
        if 0 in self.sizes:
            return self.sizes
        strides = [stride for size, stride in zip(*self[:2], strict=True) if size != 1]
        return self._replace(strides=strides)


@functools.cache
def parsed(text):
    """An expression as a user would read it: from its text."""
    return sympy.sympify(text, {name: sympy.Symbol(name, integer=True) for name in SYMBOLS})


def _values(sizes):
    return {parsed(name): sympy.Integer(size) for name, size in zip(SYMBOLS, sizes, strict=True)}


def _pieces(result):
    return result if isinstance(result, tuple) else (result,)


def _is_view(t, base):
    return base is not None and t.untyped_storage() is base.untyped_storage()


def _ours(result, base):
    return [
        Layout(
            [parsed(str(size)) for size in t.size()],
            [parsed(str(stride)) for stride in t.stride()],
            parsed(str(t.sym_storage_offset())),
            _is_view(t, base),
        )
        for t in _pieces(result)
    ]


def _torchs(result, base):
    def hint(number):
        return number if isinstance(number, int) else number.node.hint

    return [
        Layout(
            [*map(hint, t.size())],
            [*map(hint, t.stride())],
            hint(t.storage_offset()),
            _is_view(t, base),
        )
        for t in _pieces(result)
    ]


class Run:
    """One side's tensor, with the values of the symbols."""

    def __init__(self, module, symbols, describe):
        self.module, self.symbols, self.describe, self.t = module, symbols, describe, None

    def step(self, source):
        """The layout of each result, or None for an error."""
        result, self.error = scripts.run(self.module, source, self.t, self.symbols)
        layouts = None if self.error else self.describe(result, self.t)
        self.t = scripts.followed(result, self.t)
        return layouts


def fake_symbols(torch, hints):
    from torch._dynamo.source import ConstantSource
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv

    env = ShapeEnv(duck_shape=False)
    symbols = {
        name: env.create_symintnode(
            env.create_symbol(hint, ConstantSource(name), DimDynamic.DYNAMIC), hint=hint
        )
        for name, hint in hints.items()
    }
    return FakeTensorMode(shape_env=env), symbols


class Chain:
    def __init__(self, torch, sim, hints, tally):
        self.torch, self.sim, self.hints, self.tally = torch, sim, hints, tally
        self.mode, symbols = fake_symbols(torch, hints)
        self.fake = Run(torch, symbols, _torchs)
        self.ours = Run(sim, {name: sim.symbol(name, hints[name]) for name in hints}, _ours)
        self.eager = Run(torch, hints, _torchs)
        self.script, self.results, self.admitted = [], [], []
        self.sizes = {sizes: _values(sizes) for sizes in GRID}

    def step(self, source):
        known = len(self.sim.guards)
        self.script.append(source)
        ours, eager = self.ours.step(source), self.eager.step(source)
        at_hints = ours and [each.at(_values(self.hints.values())) for each in ours]
        self._agree("eager, at the hints", at_hints, eager, self.ours.error or self.eager.error)
        self.tally["errors" if ours is None else "results"] += 1
        for guard in map(parsed, self.sim.guards[known:]):
            self.sizes = {key: at for key, at in self.sizes.items() if guard.xreplace(at)}
        self.results.append(ours)
        self.admitted.append(self.sizes)
        if source.startswith("t.squeeze_"):  # That can crash a symbolic fake tensor.
            self.fake = None
        if self.fake:
            self._compare_with_fake(source, at_hints, eager)

    def _compare_with_fake(self, source, at_hints, eager):
        with self.mode:
            fake = self.fake.step(source)
        if _essences(fake) != _essences(eager):  # Torch disagrees with itself, and eager wins.
            self.tally["fake is not eager"] += 1
            self.fake = None
            return
        self._agree("fake", at_hints, fake)
        self.tally["fake"] += 1
        if not self.mode.shape_env.guards and eager is not None:
            self.tally["unguarded"] += 1
            refused = [sizes for sizes in GRID if min(sizes) > 1 and sizes not in self.sizes]
            if refused:
                self._fail(f"guards: torch has none, and ours refuse {refused[0]}")

    def try_other_sizes(self, rng):
        """Sizes that last to the end of the chain, and some that do not."""
        tried = set()
        for admitted in (self.admitted[-1], self.admitted[1]):
            tried.update(rng.sample(list(admitted), min(len(admitted), SIZES_TRIED // 2)))
        for sizes in sorted(tried):
            eager = Run(self.torch, dict(zip(SYMBOLS, sizes, strict=True)), _torchs)
            for source, ours, admitted in zip(
                self.script, self.results, self.admitted, strict=True
            ):
                if sizes not in admitted:
                    break
                ours = ours and [each.at(admitted[sizes]) for each in ours]
                theirs = eager.step(source)
                self._agree(f"eager, at {sizes}", ours, theirs, f"{source}: {eager.error}")
                self.tally["other sizes"] += 1

    def _agree(self, what, ours, theirs, detail=""):
        is_exact = what == "eager, at the hints"
        if _essences(ours) != _essences(theirs) or (is_exact and ours != theirs):
            self._fail(f"{what}: ours {ours!r:.300}, torch's {theirs!r:.300}\n{detail}")
        if ours != theirs:
            self.tally[f"idle strides differ: {what.partition(', at (')[0]}"] += 1

    def _fail(self, text):
        steps = "\n".join(f"  {line}" for line in self.script)
        raise Disagreement(f"{text}\nhints {self.hints}\n{steps}\nguards {self.sim.guards}")


def _essences(layouts):
    return layouts and [each.essence() for each in layouts]


def run_without_hints(torch, script, values, tally):
    """Run the steps that work at `values` on symbols that are only known not to be negative."""
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    env, at = ShapeEnv(), _values(values.values())
    with layout.Simulator(torch.__version__) as sim, env.ignore_fresh_unbacked_symbols():
        mode, eager = FakeTensorMode(shape_env=env), Run(torch, values, _torchs)
        fake = Run(torch, {name: env.create_unbacked_symint() for name in SYMBOLS}, _unhinted)
        ours = Run(sim, {name: sim.symbol(name) for name in SYMBOLS}, _ours)
        for name in SYMBOLS:
            torch._check(fake.symbols[name] >= 0)
            ours.symbols[name].sym_ge(0).expect_true()
        for source in itertools.takewhile(lambda step: "squeeze_" not in step, script):
            if (expected := eager.step(source)) is None:
                continue
            found = ours.step(source)
            with mode:
                theirs = fake.step(source)
            if found is None and theirs is not None:
                raise Disagreement(f"no hints: torch goes on at {source}\n{script}\n{ours.error}")
            if None in (found, theirs) or not all(parsed(g).xreplace(at) for g in sim.guards):
                return
            tally["no hints"] += 1
            if _essences([each.at(at) for each in found]) != _essences(expected):
                # What nothing decides, a fake tensor does not squeeze, and copies to be safe.
                if _outlines(expected) in (_outlines(found), _outlines(theirs)):
                    raise Disagreement(f"no hints: {found} at {source}\n{script}\n{values}")
                return


def _unhinted(result, base):
    return [Layout(t.shape, t.stride(), None, _is_view(t, base)) for t in _pieces(result)]


def _outlines(layouts):
    return [(len(each.sizes), each.is_view) for each in layouts]


def run(torch, seed, tally, with_fake=True):
    rng = random.Random(seed)
    hints = dict(zip(SYMBOLS, rng.sample((2, 3, 4, 5, 6, 8), len(SYMBOLS)), strict=True))
    operations = SymbolicOperations(rng, hints)
    with layout.Simulator(torch.__version__) as sim:
        chain = Chain(torch, sim, hints, tally)
        chain.fake = chain.fake if with_fake else None
        chain.step(operations.factory())
        for _ in range(STEPS):
            chain.step(operations.view(chain.eager.t.shape))
        chain.try_other_sizes(rng)
    if with_fake:
        run_without_hints(torch, chain.script, hints, tally)


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    sys.exit(bool(campaign(*map(int, sys.argv[1:]), run=run)))
