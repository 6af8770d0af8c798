"""What `inspect` and `explain` tell of torch's own SymInts, and that they leave no trace."""

import json
import operator
import pickle

import pytest

import layout
from layout.sources import probes

pytestmark = pytest.mark.oracle


@pytest.fixture
def fake(torch):
    return probes.fake(torch.empty(8, 6))


def test_in_a_compile_backend_each_size_has_its_expression_hint_and_origin(torch):
    seen = []

    def backend(graph, inputs):
        sizes = [each for each in inputs if isinstance(each, torch.SymInt)]
        seen.extend((str(size), layout.inspect(size)) for size in sizes)
        return graph

    torch.compile(lambda x: x[1:], dynamic=True, backend=backend)(torch.ones(8, 6))
    assert [snap.value.hint for _, snap in seen] == [8, 6]
    for dim, (text, snap) in enumerate(seen):
        assert f"torch.SymInt {text}, hint {snap.value.hint}" in str(snap)
        assert snap.notes[0] == f"{text} is L['x'].size()[{dim}], and lies in [2, inf]"
        assert json.loads(json.dumps(snap.to_dict()))["hints"] == {text: snap.value.hint}
        assert text in snap._repr_html_()


def test_every_kind_of_number_reads_as_torch_prints_it_after_a_guard_too(fake):
    n, m = fake.shape
    numbers = {42: (n - 1) * m, True: n > m, 4.0: n / 2}
    for guard in (lambda: None, lambda: operator.index(m)):
        guard()
        for hint, number in numbers.items():
            value = layout.inspect(number).value
            assert (value.hint, type(value.hint)) == (hint, type(hint))
            assert value.text == str(number)


def test_a_computed_numel_and_a_storages_size_have_expressions(fake):
    tensor = fake[1:]
    numel, storage = tensor.numel(), tensor.untyped_storage()
    snap = pickle.loads(pickle.dumps(layout.inspect(tensor)))
    assert (snap.numel.text, snap.numel.hint) == (str(numel), 42)
    assert f"numel_ = tag 101, {numel}, hint 42" in " ".join(str(snap).split())
    for nbytes in (snap.storage.nbytes, layout.inspect(storage).nbytes):
        assert (nbytes.text, nbytes.hint) == (str(storage.nbytes()), 192)


def test_looking_adds_no_guard_and_fills_nothing(fake):
    tensor, (n, m) = fake.t()[1:], fake.shape
    operator.index(m)  # Now torch's own way to an expression would fill a cache in each node.
    guards = list(n.node.shape_env.guards)
    nodes, regions = [dict(vars(each.node)) for each in (n, m)], layout.inspect(tensor).regions
    str(layout.inspect(n)), str(layout.inspect(m)), str(layout.explain(tensor, fake, view=-1))
    assert n.node.shape_env.guards == guards
    assert [vars(each.node) for each in (n, m)] == nodes
    assert layout.inspect(tensor).regions == regions


@pytest.mark.parametrize("source", ["x,", "x.t(),", "x[:, ::4],", "x[1:], x[:, 2]", "x[:2], x[2:]"])
def test_explain_answers_as_for_a_plain_tensor_of_the_hinted_sizes(torch, fake, source):
    symbolic, plain = (
        layout.explain(*eval(source, {"x": x}), view=-1) for x in (fake, torch.empty(8, 6))
    )
    assert list(map(str, symbolic.findings)) == [
        f"{each} (at the hints)" for each in plain.findings
    ]
    assert symbolic.answers == tuple(f"{each[:-1]} (at the hints)." for each in plain.answers)


def test_a_size_without_a_hint_stays_undecided(torch, fake):
    unbacked = fake.shape[0].node.shape_env.create_unbacked_symint()
    torch._check(unbacked >= 0)
    assert layout.inspect(unbacked).value.hint is None
    (finding,) = layout.explain(fake.new_empty(unbacked, 3)).findings
    assert finding.kind == "undecided"
    assert f"no hint is known for {unbacked}" in finding.text
