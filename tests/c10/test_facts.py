"""What the model infers about symbols is true, and is what torch's ShapeEnv infers."""

import itertools
import random

import pytest
import sympy

import layout
from layout.c10.facts import Facts

A, B = sympy.symbols("a b", integer=True)
POINTS = [{A: a, B: b} for a, b in itertools.product(map(sympy.Integer, range(-3, 6)), repeat=2)]


def expression(rng, depth):
    if not depth:
        return rng.choice((A, A, B, B, sympy.Integer(rng.randrange(-2, 5))))
    x, y, k = expression(rng, depth - 1), expression(rng, rng.randrange(depth)), rng.choice((2, 3))
    forms = (sympy.Add, sympy.Mul, sympy.Min, sympy.Max, lambda x, y: x - y)
    return rng.choice((*forms, lambda x, _: x // k, lambda x, _: x % k))(x, y)


def comparison(rng, depth):
    compare = rng.choice((sympy.Eq, sympy.Ne, sympy.Lt, sympy.Le, sympy.Ge, sympy.Ge, sympy.Gt))
    return compare(expression(rng, depth), expression(rng, 0))


def test_every_answer_holds_at_every_point_that_the_facts_allow():
    rng, decided = random.Random(0), 0
    for _ in range(40):
        facts, points = Facts(), POINTS
        for fact in [comparison(rng, depth) for depth in (0, 0, 0, 1)]:
            if fact.is_Relational and (left := [at for at in points if fact.xreplace(at)]):
                facts.learn(fact)
                points = left
        for question in [comparison(rng, depth) for depth in (1, 1, 1, 2, 2)]:
            if question.is_Relational and (answer := facts.decide(question)) is not None:
                decided += 1
                assert {bool(question.xreplace(at)) for at in points} == {answer}, question
    assert decided > 40


QUESTIONS = ("u >= 0", "u > 9", "u < 5", "u == 0", "u != 1", "2*u + 1 > 0", "n > 3", "n + u < 0")


@pytest.mark.oracle
@pytest.mark.parametrize(
    "method",
    ["statically_known_true", "guard_or_false", "guard_or_true", "expect_true", "guard_bool"],
)
def test_each_way_to_branch_answers_as_shape_env_does(torch, method):
    from tests.aten.symbolic_chains import fake_symbols

    for question in QUESTIONS:
        mode, symbols = fake_symbols(torch, {"n": 8})
        u = mode.shape_env.create_unbacked_symint()
        torch._check(u >= 0)
        torch._check(u <= 9)
        try:
            theirs = getattr(eval(question, {**symbols, "u": u}).node, method)("", 0)
        except RuntimeError:
            theirs = "undecided"
        with layout.Simulator("2.13") as sim:
            names = {"n": sim.symbol("n", 8), "u": sim.symbol("u")}
            names["u"].sym_ge(0).expect_true()
            names["u"].sym_le(9).expect_true()
            left, sign, right = question.rsplit(" ", 2)
            name = {">=": "ge", ">": "gt", "<": "lt", "==": "eq", "!=": "ne"}[sign]
            try:
                ours = getattr(getattr(eval(left, names), f"sym_{name}")(int(right)), method)()
            except layout.CheckError:
                ours = "undecided"
        assert ours == theirs, question


def test_size_oblivious_takes_a_size_for_two_or_more_and_notes_nothing():
    with layout.Simulator("2.7") as sim:
        size, other = sim.symbol("u"), sim.symbol("v")
        size.expect_size()
        assert (size.sym_eq(1).guard_size_oblivious(), sim.guards) == (False, ("u >= 0",))
        for truth in (size.sym_eq(2), other.sym_eq(1)):
            with pytest.raises(layout.CheckError, match=r"cannot decide Eq\("):
                truth.guard_size_oblivious()
