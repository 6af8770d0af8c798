"""Symbolic work that would grow faster than its input is avoided, or refused at a stated limit."""

import functools

import pytest
import sympy

import layout


def test_a_symbolic_shape_has_a_limit_on_its_rank(sim):
    n, t = sim.symbol("n", 2), sim.empty((1,))
    assert sim.empty([1] * 255 + [n], device="meta").dim() == 256
    for make in (sim.empty, t.set_sizes_contiguous, lambda s: t.set_sizes_and_strides(s, s)):
        with pytest.raises(layout.LimitExceeded, match="symbolic shape of rank above 256"):
            make([1] * 256 + [n])
    assert t.sizes() == (1,)


def test_a_long_maximum_is_not_simplified_pair_by_pair(sim, monkeypatch):
    compared, simplify = [], sympy.Max._find_localzeros.__func__

    def counting(cls, values, **options):
        compared.append(len(values := list(values)))
        return simplify(cls, values, **options)

    monkeypatch.setattr(sympy.Max, "_find_localzeros", classmethod(counting))
    symbols = [sim.symbol(f"m{i:02}", i + 1) for i in range(40)]
    largest = functools.reduce(lambda a, b: a.max(b), symbols)
    assert max(compared) <= 4
    assert str(largest) == f"Max({', '.join(map(str, symbols))})"
    assert int(largest) == 40


@pytest.mark.parametrize("grow", [lambda e, x: e * (e + 1), lambda e, x: (e + 1) * x])
def test_an_expression_that_doubles_or_nests_without_end_is_refused(sim, grow):
    x = sim.symbol("x")
    with pytest.raises(layout.LimitExceeded, match="over 2,000 parts, or 64 levels"):
        functools.reduce(grow, [x] * 100, x)
