"""Literal values here were measured on libc10. Expressions are held to torch's own SymInt."""

import math
import operator
import random

import numpy
import pytest

import layout
from layout import CheckError, UnsupportedRelease

INT64_MIN = -(2**63)


def test_the_lowest_inline_integer(sim):
    n = sim.sym_int(-(2**62))
    assert (n.word, n.is_heap_allocated()) == (0xC000000000000000, False)
    with pytest.raises(CheckError, match="no node"):
        n.to_sym_node()
    with pytest.raises(CheckError, match="no node"):
        n.release()


def test_one_lower_is_promoted(sim):
    n = sim.sym_int(-(2**62) - 1)
    node = n.to_sym_node()
    assert n.word == 0b101 << 61 | node.address
    assert (n.is_heap_allocated(), n.is_symbolic(), n.has_hint()) == (True, False, True)
    assert n.maybe_as_int() == n.expect_int() == node.constant_int() == -(2**62) - 1
    assert (node.use_count(), sim.sym_int(node).is_same(n)) == (2, True)
    with pytest.raises(CheckError, match="constant node cannot build"):
        sim.sym_int(1).wrap_node(node)


@pytest.mark.parametrize(("release", "tag"), [("1.13", "10"), ("2.0", "101")])
def test_before_promotion(release, tag):
    with layout.Simulator(release) as sim:
        with pytest.raises(CheckError, match="cannot hold"):
            sim.sym_int(-(2**62) - 1)
        x = sim.symbol("x")
        assert x.word == int(tag.ljust(64, "0"), 2) | x.to_sym_node().address


def test_arithmetic_is_c_on_integers_and_python_on_nodes(sim):
    n, x = sim.sym_int(-7), sim.symbol("x", hint=-7)
    assert [int(each) for each in (n / 2, n % 2, x / 2, x % 2)] == [-3, -1, -4, 1]
    assert [int(each) for each in (7 / sim.sym_int(-2), 7 % sim.sym_int(-2))] == [-3, 1]
    assert int(-sim.sym_int(INT64_MIN)) == INT64_MIN
    assert int(sim.sym_int(2**63 - 1) + 1) == INT64_MIN
    assert int(n + numpy.int64(1)) == -6
    assert (int(n / 1), int(sim.sym_int(INT64_MIN) / -2)) == (-7, 2**62)
    assert [bool(sim.sym_int(value)) for value in (0, 1)] == [False, True]


def test_is_same(sim):
    n = sim.sym_int(INT64_MIN)
    assert [n.is_same(m) for m in (n.copy(), n.clone(), sim.sym_int(INT64_MIN))] == [1, 0, 0]


def test_moving_an_inline_integer(sim):
    a, b = sim.sym_int(5), sim.sym_int(6)
    assert (int(a.move()), int(a)) == (5, 0)
    a.move_from(b)
    assert (int(a), int(b)) == (6, 6)


def test_release_hands_over_the_reference(sim):
    x = sim.symbol("x")
    node = x.release()
    assert (x.word, node.use_count(), str(node)) == (0, 1, "x")


def test_in_place_operators_keep_the_object_unless_a_float_comes_in(sim):
    n = same = sim.sym_int(7)
    n += 5
    n *= sim.symbol("x", hint=2)
    n /= 4
    assert (n is same, str(n)) == (True, "3*x")
    n *= 0.5
    assert (type(n).__name__, float(n), str(same)) == ("SymFloat", 3.0, "3*x")


def test_guards_are_recorded_once_and_only_when_a_symbol_decides(sim):
    x = sim.symbol("s0", hint=4) * 3
    truth = x.sym_eq(12)
    assert (sim.guards, truth.maybe_as_bool(), str(truth)) == ((), None, "Eq(3*s0, 12)")
    assert [x == 12, bool(truth), x > 0, x < 5, bool(x), int(x)] == [1, 1, 1, 0, 1, 12]
    assert sim.guards == ("Eq(3*s0, 12)", "3*s0 >= 5")
    assert (x - x).maybe_as_int() == 0


def test_without_a_hint_nothing_can_be_guarded(sim):
    u = sim.symbol("u")
    assert not (u + 1).has_hint()
    for question in (u.guard_int, u.expect_int, lambda: u == 1, u.sym_eq(1).expect_bool):
        with pytest.raises(CheckError):
            question()


def test_expect_size_assumes_what_it_cannot_guard():
    with layout.Simulator("2.9") as sim:
        sizes = (sim.symbol("u"), sim.sym_int(0), sim.sym_int(-1))
        assert [each.expect_size() for each in sizes] == [True, True, False]
        assert sim.guards == ("u >= 0",)
    with layout.Simulator("2.13") as sim, pytest.raises(UnsupportedRelease, match="expect_size"):
        sim.sym_int(1).expect_size()


def test_floats_and_bools(sim):
    half, x = sim.sym_int(1) / 2.0, sim.symbol("x", hint=3)
    assert (half.expect_float(), half.is_symbolic(), repr(half)) == (0.5, False, "SymFloat(0.5)")
    assert (float(1.5 - x), float(half * x), float(x.max(4.5))) == (-1.5, 1.5, 4.5)
    assert (float(half / 0), math.isnan(float(sim.sym_float() / 0))) == (math.inf, True)
    either = x.sym_lt(2) | True & ~sim.sym_bool(False)
    assert (either.is_heap_allocated(), bool(either), str(sim.sym_bool(True))) == (True, True, "1")


def test_printing(sim):
    x, low = sim.symbol("x") + 1, sim.sym_int(INT64_MIN)
    assert [str(x), repr(x), str(low), repr(sim.sym_int(3))] == [
        "x + 1",
        "SymInt(x + 1)",
        str(INT64_MIN),
        "SymInt(3)",
    ]
    assert repr(low) == f"SymInt({INT64_MIN})"
    x.destroy()
    assert repr(x) == "<destroyed SymInt>"
    with pytest.raises(layout.MemoryFault, match="use after free"):
        hex(x.word)


@pytest.mark.parametrize(
    ("action", "error"),
    [
        (lambda sim: sim.sym_int(1) / 0, ZeroDivisionError),
        (lambda sim: sim.sym_int(1) % 0, ZeroDivisionError),
        (lambda sim: sim.symbol("x", hint=1) / 0, ZeroDivisionError),
        (lambda sim: sim.sym_int(INT64_MIN) / -1, OverflowError),
        (lambda sim: sim.sym_int(INT64_MIN) % -1, OverflowError),
        (lambda sim: sim.sym_int(2**63), OverflowError),
        (lambda sim: sim.sym_int(1) + 2**64, OverflowError),
        (lambda sim: int(sim.symbol("x", hint=2**62) * 4), OverflowError),
        (lambda sim: sim.sym_int(1.5), TypeError),
        (lambda sim: sim.sym_int(4) // 2, TypeError),
        (lambda sim: sim.sym_int(1) + "1", TypeError),
        (lambda sim: sim.sym_float(1) + "1", TypeError),
        (lambda sim: sim.sym_int(1) % 1.5, TypeError),
        (lambda sim: sim.sym_int(1).min("1"), TypeError),
        (lambda sim: sim.symbol(""), ValueError),
        (lambda sim: sim.symbol(3), TypeError),
        (lambda sim: (sim.symbol("x", 1), sim.symbol("x", 2)), ValueError),
        (lambda sim: sim.sym_int(sim.symbol("x").sym_eq(1).to_sym_node()), CheckError),
        (lambda sim: sim.symbol("x").to_sym_float().expect_float(), CheckError),
    ],
)
def test_bad_input(sim, action, error):
    with pytest.raises(error):
        action(sim)


def test_a_hint_cannot_grow_without_bound(sim):
    x = sim.symbol("x", hint=2**62)
    for _ in range(6):
        x *= x
    with pytest.raises(layout.LayoutError, match="4096 bits"):
        x * x


@pytest.mark.oracle
def test_hints_agree_with_torch_on_random_expressions(sim, torch):
    from torch._dynamo.source import ConstantSource
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    env, rng = ShapeEnv(), random.Random(0)
    pool = []
    for name, hint in (("a", 4), ("b", 7)):
        real = env.create_symintnode(env.create_symbol(hint, ConstantSource(name)), hint=hint)
        pool.append((sim.symbol(name, hint), real))
    operations = [(op, op) for op in (operator.add, operator.sub, operator.mul)]
    operations += [(operator.truediv, operator.floordiv), (lambda a, b: a.max(b), torch.sym_max)]
    for _ in range(60):
        (ours, real), (op, real_op) = rng.choice(pool), rng.choice(operations)
        constant = rng.choice((-3, 2, 5))
        ours, real = op(ours, constant), real_op(real, constant)
        assert ours.guard_int() == (real.node.hint if isinstance(real, torch.SymInt) else real)
        pool += [(ours, real)] * ours.is_symbolic()
