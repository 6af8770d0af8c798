"""Views and copies of symbolic tensors: their formulas, guards, nodes and refusals."""

import pytest

import layout
from tests.aten import symbolic_chains

ANSWERS = {
    "x.t()": "(m, n); (1, m); 0",
    "x.detach()": "(n, m); (m, 1); 0",
    "x.view(-1)": "(m*n,); (1,); 0",
    "x.view(m, n)": "(m, n); (n, 1); 0",
    "x[1:]": "(n - 1, m); (m, 1); m",
    "x[-1]": "(m,); (1,); m*(n - 1)",
    "x[2]": "(m,); (1,); 2*m if n > 2",
    "x[m]": "(m,); (1,); m**2 if m < n",
    "x[:5]": "(5, m); (m, 1); 0 if n >= 5",
    "x[:, ::2]": "(n, floor(m/2 + 1/2)); (m, 2); 0",
    "x.squeeze()": "(n, m); (m, 1); 0 if Ne(n, 1) and Ne(m, 1)",
    "x.view(2, -1)": "(2, floor(m*n/2)); (floor(m*n/2), 1); 0 if Eq(Mod(m*n, 2), 0)",
    "sim.empty(3 * n).split(n)[2]": "(n,); (1,); 2*n",
    "sim.empty(8, 3)[:, :0].view(n, 0)": "(n, 0); (3, 1); 0",
    "x.t().clone()": "(m, n); (1, m); 0",
    "x.t().reshape(-1)": "(m*n,); (1,); 0 if Ne(m, 1) and n > 1",
    "x.repeat(2, n)": "(2*n, m*n); (m*n, 1); 0",
    "x.resize_(m, n)": "(m, n); (n, 1); 0 if Ne(m, n)",
    "x.resize_(3)": "(3,); (1,); 0 if 4*m*n >= 12",
    "sim.empty(10, 3)[:n]": "(n, 3); (3, 1); 0 if n <= 10",
    "sim.arange(n)": "(n,); (1,); 0",
}


def names(sim):
    n, m = sim.symbol("n", 8), sim.symbol("m", 6)
    return {"sim": sim, "n": n, "m": m, "x": sim.empty(n, m)}


def described(tensor):
    """The shape as the decoder reads it from the bytes."""
    seen = layout.inspect(tensor)
    return f"{seen.sizes}; {seen.strides}; {seen.storage_offset}"


@pytest.mark.parametrize(("source", "answer"), ANSWERS.items(), ids=ANSWERS)
def test_a_view_is_a_formula_and_what_it_assumed(sim, source, answer):
    result = eval(source, names(sim))
    guards = f" if {' and '.join(sim.guards)}" if sim.guards else ""
    assert described(result) + guards == answer


@pytest.mark.parametrize("release", ["1.13", "2.0", "2.1", "2.2", "2.16", "2.13@windows-x86_64"])
def test_other_releases_give_the_same_formulas_and_leak_nothing(release):
    for source in ("x.t()", "x[1:]", "x.view(2, -1)", "x.t().reshape(-1)", "x.resize_(m, n)"):
        with layout.Simulator(release) as sim:
            assert described(eval(source, names(sim))) == ANSWERS[source].partition(" if ")[0]


def test_a_view_has_nodes_of_its_own_and_outlives_its_base(sim):
    """Upstream's setter clones each SymInt, so no node is shared."""

    def kinds():
        return sorted(block.kind for block in sim.heap.blocks if block.segment == "heap")

    x = sim.empty(sim.symbol("n", 8), 3)
    y = x[1:].t()
    storage = x.untyped_storage()
    assert storage.use_count() == 3
    x.destroy()
    assert (described(y), storage.use_count()) == ("(3, n - 1); (1, 3); 3", 2)
    nodes = ["SymNodeImpl"] * 2  # For n - 1, and for the storage's size.
    structs = ["ExtraMeta", "StorageImpl", "SymbolicShapeMeta", "TensorImpl", "VersionCounter"]
    assert kinds() == sorted(nodes + structs)
    assert y.size(1).to_sym_node().use_count() == 3  # The tensor, the size and this handle.
    del y, storage
    assert kinds() == []


@pytest.mark.parametrize("source", ["x[1:]", "x.t().contiguous()", "x.t_()", "x.chunk(2)"])
def test_no_failed_allocation_leaks(source):
    for nth in range(1, 1000):
        with layout.Simulator("2.13") as sim:
            made = names(sim)
            sim.heap.fail_nth(nth)
            try:
                eval(source, made)
            except layout.CheckError:
                continue
            break
    assert nth > 1


@pytest.mark.oracle
def test_torchs_spellings_answer_as_a_fake_tensor_does(torch, sim):
    def answers(x):
        spelled = x.size(1), x.size(-1), *x.size(), *x.shape, x.stride(0), *x.stride(), x.ndim
        return [*spelled, x.nelement(), x.shape[:1][0], x.untyped_storage().nbytes()]

    mode, symbols = symbolic_chains.fake_symbols(torch, {"n": 8})
    with mode:
        theirs = answers(torch.empty(3, symbols["n"], 2))
    ours = answers(sim.empty(3, sim.symbol("n", 8), 2))
    expected = [(type(each) is int, str(each).replace(str(symbols["n"]), "n")) for each in theirs]
    assert [(type(each) is int, str(each)) for each in ours] == expected
    assert sim.guards == ()


@pytest.mark.parametrize("name", ["sizes", "strides", "numel", "storage_offset"])
def test_the_cpp_accessors_still_throw(sim, name):
    with pytest.raises(layout.CheckError, match=f"use sym_{name}"):
        getattr(sim.empty("n=8,3").t(), name)()


def test_real_values_under_a_symbolic_view_are_read_at_the_hints(sim):
    part = sim.arange(10)[: sim.symbol("n", 3)]
    assert sim.guards == ("n <= 10",)
    assert (part.tolist(), sim.guards[1:]) == ([0, 1, 2], ("Eq(n, 3)",))
    for valueless in (part.clone(), sim.zeros("n=3,2")[0]):
        with pytest.raises(layout.CheckError, match="has no values"):
            valueless.tolist()


def test_a_symbol_without_a_hint_goes_by_what_was_expected_of_it(sim):
    u = sim.symbol("u")
    assert (u.sym_ge(0).expect_true(), u.sym_le(9).expect_true()) == (True, True)
    part = sim.empty(4, 9)[:, :u]
    assert described(part) == "(4, u); (9, 1); 0"
    assert described(part.reshape(-1)) == "(4*u,); (1,); 0"
    assert sim.empty(0).repeat(u).shape == (0,)
    with pytest.raises(layout.CheckError, match=r"cannot decide Eq\(u, 9\)"):
        part.view(-1)
    assert sim.guards == ("u >= 0", "u <= 9")


def test_fresh_strides_merge_and_known_values_count_with_no_hints(sim):
    u, v = sim.symbol("u"), sim.symbol("v")
    assert described(sim.empty(u, v)[:, None].view(-1)) == "(u*v,); (1,); 0"
    u.sym_eq(6).expect_true()
    assert (48 // u).sym_eq(8).statically_known_true()
    assert not (48 % (u - 6)).sym_eq(8).statically_known_true()


def test_a_symbol_of_another_simulator_is_refused(sim):
    with layout.Simulator("2.13") as other, pytest.raises(ValueError, match="another simulator"):
        sim.empty(4)[: other.symbol("n", 2)]
