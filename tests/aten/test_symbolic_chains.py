"""Random chains of symbolic views agree with fake tensors and eager torch, and that can fail."""

import collections

import pytest

import layout
from layout.c10.python_sym_int import SymbolicBool
from layout.c10.symbols import Symbols
from layout.rules import geometry, views
from tests.aten import symbolic_chains
from tests.aten.chains import Disagreement

pytestmark = [pytest.mark.oracle, pytest.mark.filterwarnings("ignore::UserWarning")]

HINTS = {"n": 2, "m": 3, "k": 4}


def run_chains(torch, seeds, with_fake=True):
    tally = collections.Counter()
    for seed in seeds:
        symbolic_chains.run(torch, seed, tally, with_fake)
    return tally


def test_random_chains(torch):
    tally = run_chains(torch, range(20))
    assert min(tally["fake"], tally["no hints"]) > 50
    assert tally["unguarded"] > 20
    assert tally["other sizes"] > 500


def test_too_few_guards_are_noticed(torch, monkeypatch):
    monkeypatch.setattr(Symbols, "record", lambda self, term: None)
    with pytest.raises(Disagreement, match=r"^eager, at \("):
        run_chains(torch, range(20), with_fake=False)


def test_too_many_guards_are_noticed(torch, monkeypatch):
    monkeypatch.setattr(views, "wrapped", int)
    with layout.Simulator("2.13") as sim:
        chain = symbolic_chains.Chain(torch, sim, HINTS, collections.Counter())
        chain.step("empty([n, m])")
        with pytest.raises(Disagreement, match=r"^guards: torch has none"):
            chain.step("t[1:]")


def test_a_wrong_answer_at_the_hints_is_noticed(torch, monkeypatch):
    monkeypatch.setattr(SymbolicBool, "guard_or_false", lambda self: True)
    with pytest.raises(Disagreement, match=r"^eager, at the hints"):
        run_chains(torch, range(20), with_fake=False)


def test_giving_up_before_torch_does_is_noticed(torch, monkeypatch):
    chain = ["empty([n, m])", "t.flatten()"], HINTS, collections.Counter()
    symbolic_chains.run_without_hints(torch, *chain)
    monkeypatch.setattr(geometry, "_unpadded", lambda base: base)
    with pytest.raises(Disagreement, match=r"^no hints: torch goes on"):
        symbolic_chains.run_without_hints(torch, *chain)
