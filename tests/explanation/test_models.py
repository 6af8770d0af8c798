"""`layout.explain` of a module or a dict, held to what torch saves and to what writes reach."""

import io
import pickle
import random
import zipfile
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import layout
from layout.explanation import footprints, sharing


def kinds(report):
    return Counter(finding.kind for finding in report.findings)


def named(report, kind):
    return [
        [report.names[i] for i in each.tensors] for each in report.findings if each.kind == kind
    ]


def saved(torch, tensors):
    """The file, and how many bytes of data are in it."""
    torch.save(tensors, file := io.BytesIO())
    file.seek(0)
    nbytes = sum(e.file_size for e in zipfile.ZipFile(file).infolist() if "/data/" in e.filename)
    return io.BytesIO(file.getvalue()), nbytes


@pytest.mark.oracle
def test_a_model_its_state_dict_and_its_checkpoint_tell_the_same(torch):
    nn = torch.nn
    model = nn.ModuleDict(
        {"wte": nn.Embedding(50, 8), "mid": nn.Linear(8, 8), "norm": nn.BatchNorm1d(8)}
    )
    assert layout.explain(model).findings == ()
    assert str(layout.explain(model)).startswith(f"{len(model.state_dict())} tensors over")
    model["head"] = nn.Linear(8, 50)
    model.head.weight = model.wte.weight
    model.mid.weight = nn.Parameter(model.mid.weight.t())
    state = model.state_dict()
    for each in (model, state, torch.load(saved(torch, state)[0])):
        report = layout.explain(each)
        assert report.names == tuple(state)
        _, tie, order = str(report).splitlines()
        assert tie == "shares elements: wte.weight and head.weight are tied: float32 (50, 8)"
        assert order.startswith("not contiguous: mid.weight: ")
        assert "are tied" in pickle.loads(pickle.dumps(report))._repr_html_()


@pytest.mark.oracle
def test_the_unused_bytes_are_those_that_cloning_saves(torch):
    views = torch.zeros(6 * 256).split(256)
    state = {"model": {"q": views[0], "v": views[4]}, "own": torch.ones(256)}
    report = layout.explain(state)
    cloned = [each.clone() for each in (views[0], views[4], state["own"])]
    assert (saved(torch, state)[1], saved(torch, cloned)[1]) == (7 * 1024, 3 * 1024)
    assert "torch.save would write 7 KiB, of which no tensor uses 4 KiB." in str(report)
    assert named(report, "unused bytes") == [["model.q", "model.v"]]
    assert "unused bytes" not in kinds(layout.explain(dict(enumerate(views))))


@pytest.mark.oracle
def test_a_buffer_that_is_not_saved_uses_nothing_of_the_file(torch):
    module, flat = torch.nn.Module(), torch.zeros(512)
    module.register_buffer("flat", flat, persistent=False)
    module.part = torch.nn.Parameter(flat[:256])
    module.state_dict = module.named_parameters = None  # No code of the module may run.
    assert named(layout.explain(module), "unused bytes") == [["part"]]


@pytest.mark.oracle
@pytest.mark.filterwarnings("ignore:.*quantiz")
def test_nothing_of_a_module_is_left_out_in_silence(torch):
    module = torch.nn.Sequential(torch.nn.LSTM(2, 2), torch.ao.nn.quantized.Linear(2, 2))
    module.cache = module[0].weight_ih_l0.detach()
    report = layout.explain(module)
    assert named(report, "shares elements") == [["0.weight_ih_l0", "cache"]]
    assert "Not searched for tensors: 1._packed_params._packed_params." in str(report)
    with pytest.raises(TypeError, match="make a dict of it"):
        layout.explain(module.named_parameters())
    with pytest.raises(TypeError, match="give its state_dict"):
        layout.explain(torch.optim.SGD(module.parameters()))


@pytest.mark.oracle
def test_ties_that_saving_would_break_or_that_read_differently(torch):
    array, weight = np.zeros((2, 3)), torch.zeros(2, 3)
    tensors = {
        "a": torch.from_numpy(array),
        "b": torch.from_numpy(array),
        "w": weight,
        "t": weight.t(),
    }
    text, loaded = str(layout.explain(tensors)), torch.load(saved(torch, tensors)[0])
    assert "a and b are tied: float64 (2, 3), through separate storages" in text
    assert "w and t are tied: they read the same bytes in different ways" in text
    assert named(layout.explain(loaded), "shares elements") == [["w", "t"]]


def test_every_tensor_of_a_nested_dict_gets_a_name_of_its_own(sim):
    x = sim.empty(2)
    nested = {"a.b": x, "a": {"b": x, 0: [x, ("text", 3, None, x)]}, "cache": SimpleNamespace(k=x)}
    nested["again"] = nested
    report = layout.explain(nested)
    assert report.names == ("a.b", "a.b'", "a[0][0]", "a[0][1][3]")
    assert "Not searched for tensors: cache." in str(report)
    assert (layout.explain({}).findings, layout.explain({})._repr_html_()) == ((), None)
    with pytest.raises(TypeError, match="not dict among others"):
        layout.explain(nested, nested)


def test_a_dozen_lines_have_every_kind_of_finding(sim):
    bases = [sim.empty((4, 4)) for _ in range(30)]
    tensors = {f"{n}.{end}": base[1:].t() for n, base in enumerate(bases) for end in "ab"}
    lines = layout.explain(tensors).lines()
    told = Counter(line.partition(":")[0] for line in lines[1:])
    assert told == {"shares elements": 4, "unused bytes": 4, "not contiguous": 3}
    assert lines[-1].endswith("(and 57 more like it)")


def random_view(rng, torch, flat):
    if rng.random() < 0.5:  # Columns of one matrix, which are told apart by their first rows.
        column = rng.randrange(60)
        return flat.view(-1, 64)[: rng.choice((8, 8, 8, 5)), column : column + rng.randint(1, 3)]
    sizes = [rng.randint(0, 4) for _ in range(rng.randint(0, 3))]
    dtype = rng.choice((torch.uint8, torch.int16, torch.int32))
    strides = [rng.choice((0, 1, 2, 3, 7, 16)) for _ in sizes]
    return flat.view(dtype).as_strided(sizes, strides, rng.randrange(300))


@pytest.mark.oracle
@pytest.mark.parametrize("most_paired", [0, 20])
def test_random_views_share_and_leave_unused_just_what_writes_show(torch, monkeypatch, most_paired):
    monkeypatch.setattr(sharing, "MOST_PAIRED", most_paired)
    rng, flat = random.Random(most_paired), torch.zeros(512, dtype=torch.int32)

    def reached(view):
        flat.zero_()
        view.fill_(-1 if view.dtype.is_signed else 255)
        return set(flat.view(torch.uint8).nonzero().flatten().tolist())

    for _ in range(120):
        views = [random_view(rng, torch, flat) for _ in range(rng.choice((1, 2, 3, 6, 12)))]
        covered, report = list(map(reached, views)), layout.explain(dict(enumerate(views)))
        sharers = set()
        for finding in report.findings:
            if finding.kind == "shares elements":
                elements = zip(finding.tensors, finding.indices, strict=True)
                assert set.intersection(*(reached(views[i][at]) for i, at in elements))
                sharers.update(finding.tensors)
        counts = Counter(byte for each in covered for byte in each)
        assert sharers == {i for i, each in enumerate(covered) if any(counts[b] > 1 for b in each)}
        (unused,) = (each.text for each in report.findings if each.kind == "unused bytes")
        assert f"leaves {2048 - len(counts):,} bytes" in unused


@pytest.mark.oracle
def test_many_tensors_over_one_storage_leave_nothing_undecided(torch, monkeypatch):
    monkeypatch.setattr(footprints, "MOST_RUNS", 1000)
    matrix = torch.empty(10**6, 300, device="meta")
    flat = matrix.view(-1)
    for views, meetings in (
        (matrix.unbind(1), 0),
        ([matrix, *matrix.unbind(1)], 300),
        ([flat[i:-7:300] for i in range(300)], 0),
        ([flat[i : i + 50] for i in range(300)], 299),
    ):
        found = kinds(layout.explain(dict(enumerate(views))))
        assert (found["shares elements"], found["undecided"]) == (meetings, 0)
    unrelated = {n: flat[n :: n + 2] for n in range(30)}
    assert kinds(layout.explain(unrelated))["undecided"] == 2
