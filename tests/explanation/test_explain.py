"""`layout.explain`, held to what real torch says and does."""

import ctypes
import json
import math
import mmap
import pickle
import random
import re

import numpy as np
import pytest

import layout
from tests.explanation.test_overlap import HARD

CASES = {
    "torch.zeros(2, 3)": [],
    "torch.zeros(())": [],
    "torch.zeros(0, 3).t()": [],
    "torch.zeros(8)[::2]": ["not contiguous"],
    "torch.zeros(6).unfold(0, 3, 1)": ["overlap", "not contiguous"],
    "torch.zeros(1).expand(10**9)": ["overlap", "not contiguous"],
    "torch.frombuffer(bytearray(17), dtype=torch.float32, offset=1)": ["misaligned"],
    "torch.zeros(2**14)[:4096]": ["pins storage"],
    "torch.zeros(2**14)[:4097]": [],
    "torch.zeros(2**14 - 1)[:1]": [],
    "torch.empty(2**20, device='meta')[:1]": [],
    "x._lazy_clone()": ["copy on write"],
    "x._lazy_clone().add_(1)": [],
    "torch.zeros(2, dtype=torch.cfloat).conj()": ["lazy"],
    "x._neg_view()": ["lazy"],
    "x.untyped_storage().resize_(0) and x or x": ["problem"],
    "x.to_sparse()": [],
    "x, x": ["shares storage", "shares elements"],
    "x, x.clone()": [],
    "x[:6], x[6:]": ["shares storage"],
    "x[::2], x[1::2]": ["shares storage", "not contiguous", "not contiguous"],
    "x[2:3], x.view(torch.uint8)[11:12]": ["shares storage", "shares elements"],
    "x[2:3], x.view(torch.uint8)[12:13]": ["shares storage"],
    "x[:5], torch.from_numpy(x.numpy()[4:])": ["shares elements"],
    "x[:4], torch.from_numpy(x.numpy()[4:])": [],
    "x, x._lazy_clone()": ["shares elements", "copy on write", "copy on write"],
    "(big := torch.zeros(2**14)), big[:1]": ["shares storage", "shares elements"],
    "x.to('meta'), x.to('meta')": [],
    "(m := x.to('meta')), m[3:]": ["shares storage", "shares elements"],
    "x, x.to_sparse()": ["undecided"],
}


def kinds(report):
    return [finding.kind for finding in report.findings]


@pytest.mark.oracle
@pytest.mark.parametrize(("source", "expected"), CASES.items(), ids=CASES)
def test_findings_about_real_tensors_and_their_snapshots(torch, source, expected):
    tensors = eval(f"[{source}]", {"torch": torch, "x": torch.zeros(12)})
    before = [layout.inspect(tensor).to_dict() for tensor in tensors]
    report = layout.explain(*tensors)
    assert kinds(report) == expected
    assert [layout.inspect(tensor).to_dict() for tensor in tensors] == before
    snapshots = pickle.loads(pickle.dumps([layout.inspect(tensor) for tensor in tensors]))
    assert layout.explain(*snapshots).findings == report.findings
    assert [
        each["kind"] for each in json.loads(json.dumps(report.to_dict()))["findings"]
    ] == expected
    assert all(finding.text in str(report) for finding in report.findings)


@pytest.mark.oracle
def test_a_write_at_one_witness_shows_at_the_other(torch):
    x = torch.zeros(60)
    windows, column = x.unfold(0, 7, 3), x.view(6, 10)[1:, 9]
    findings = {f.kind: f for f in layout.explain(windows, column).findings}
    for value, kind, other in ((1, "overlap", windows), (2, "shares elements", column)):
        first, second = findings[kind].indices
        windows[first] = value
        assert other[second] == value


@pytest.mark.oracle
def test_what_autograd_knows(torch):
    weight = torch.ones(2, 2, requires_grad=True)
    weight.sum().backward()
    first, second, third = str(layout.explain(weight, weight.t(), weight.grad)).splitlines()[:3]
    assert first.endswith("bytes, requires_grad, its gradient is 3rd")
    assert second.endswith(f"a view of 1st, requires_grad, grad_fn {weight.t().grad_fn.name()}")
    assert third.endswith("bytes")


@pytest.mark.oracle
def test_a_fake_tensor_is_not_said_to_be_on_the_meta_device(torch):
    with torch._subclasses.FakeTensorMode():
        fake = torch.empty(2)
    assert str(layout.explain(fake)).startswith("fake float32, sizes (2,)")


@pytest.mark.oracle
def test_data_that_is_no_longer_mapped(torch):
    pages = mmap.mmap(-1, 1 << 24)
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    tensor = torch.frombuffer((ctypes.c_char * (1 << 24)).from_address(address), dtype=torch.uint8)
    assert kinds(layout.explain(tensor)) == []
    pages.close()
    assert kinds(layout.explain(tensor)) == ["problem"]


@pytest.mark.oracle
def test_other_reasons_for_the_slow_path_are_not_copy_on_write(torch):
    tensor = torch.zeros(3)
    torch._C._set_throw_on_mutable_data_ptr(tensor)
    assert not torch._C._is_cow_tensor(tensor)
    assert kinds(layout.explain(tensor)) == []


@pytest.mark.oracle
def test_views_fail_where_torchs_do_and_the_numbers_are_the_reason(torch):
    rng, failures = random.Random(0), 0
    for _ in range(300):
        sizes = [rng.choice((1, 2, 3, 4)) for _ in range(rng.randint(1, 4))]
        tensor = torch.empty(sizes).permute(rng.sample(range(len(sizes)), len(sizes)))
        tensor = tensor[..., :: rng.choice((1, 1, 2))]
        first = math.gcd(tensor.numel(), rng.choice((1, 2, 3, 4, 6, 12)))
        report = layout.explain(tensor, view=(first, -1))
        assert ("not contiguous" in kinds(report)) != tensor.is_contiguous()
        try:
            strides = tensor.view(first, -1).stride()
        except RuntimeError:
            failures += 1
            numbers = re.findall(r"\d+", report.findings[0].text)
            outer, inner, stride, size, step = map(int, numbers[:5])
            assert report.findings[0].kind == "cannot view"
            assert (stride, size, step) == (
                tensor.stride(outer),
                tensor.size(inner),
                tensor.stride(inner),
            )
            with pytest.raises(RuntimeError):
                tensor.view(*tensor.shape[:outer], -1, *tensor.shape[inner + 1 :])
        else:
            assert "cannot view" not in kinds(report)
            assert f"with strides {strides}." in str(report)
    assert 50 < failures < 250


def test_the_whole_text(sim):
    base = sim.empty((2, 3, 4))
    assert str(layout.explain(base.transpose(0, 1), view=(6, 4))).splitlines() == [
        "float32 on cpu, sizes (3, 2, 4), strides (4, 12, 1), over 96 bytes",
        "cannot view: dimensions 0 and 1 cannot merge: stride 4 would have to be "
        "2 \N{MULTIPLICATION SIGN} 12; reshape would copy to get (6, 4)",
        "not contiguous: dimension 1 has stride 12, but row-major order needs 4; "
        "permute(1, 0, 2) is contiguous",
    ]
    assert str(layout.explain(base[0], base[1])).endswith("96 bytes\nThey share no element.")


@pytest.mark.parametrize("shape", [6, "6", "(6,)", [-1], np.array([6])], ids=repr)
def test_a_shape_however_it_is_spelled(sim, shape):
    assert "can be viewed as (6,)" in str(layout.explain(sim.empty((2, 3)), view=shape))


def test_a_shape_of_another_size_cannot_be_viewed(sim):
    (finding,) = layout.explain(sim.empty((2, 3)), view=(4, 2)).findings
    assert str(finding) == "cannot view: the shape (4, 2) cannot hold 6 elements"


def test_what_cannot_be_worked_out_is_undecided(sim):
    hard = sim.empty_strided(HARD.sizes, HARD.strides, "uint8", device="meta")
    assert kinds(layout.explain(hard)) == ["not contiguous", "undecided"]
    assert kinds(layout.explain(sim.empty((sim.symbol("u"), 3)), view=6)) == ["undecided"] * 2
    assert sim.guards == ()


def test_a_simulated_symbolic_tensor_is_explained_at_its_hints(sim):
    report = layout.explain(sim.empty("n=2,3"), view=6)
    assert report.answers == ("It can be viewed as (6,), with strides (1,) (at the hints).",)
    assert sim.guards == ()


def test_simulated_gpu_tensors_do_not_meet_at_their_token_addresses(sim):
    tensors = [sim.empty(4000, device="cuda:0") for _ in range(9)]
    assert kinds(layout.explain(*tensors)) == []


def test_any_number_of_tensors_take_a_dozen_lines(sim):
    base = sim.empty((40, 3))
    assert kinds(layout.explain(*(base[i] for i in range(40)))) == ["shares storage"]
    report = layout.explain(*[base] * 40)
    assert kinds(report) == ["shares storage", "shares elements"]
    assert report.findings[1].indices == ((0, 0),) * 40
    assert report.names[9:13] + report.names[20:23] == (
        "10th",
        "11th",
        "12th",
        "13th",
        "21st",
        "22nd",
        "23rd",
    )
    assert len(str(report).splitlines()) == 12


def test_bad_arguments(sim):
    tensor = sim.empty(6)
    with pytest.raises(TypeError, match=r"view=\(2, 3\)"):
        layout.explain(tensor, (2, 3))
    with pytest.raises(TypeError, match="not Storage"):
        layout.explain(tensor.storage())
    with pytest.raises(ValueError, match="'n' is not one"):
        layout.explain(tensor, view="n,3")


@pytest.mark.parametrize("side", ["sim", pytest.param("torch", marks=pytest.mark.oracle)])
def test_a_notebook_draws_the_values_as_they_were(request, side):
    base = request.getfixturevalue(side).tensor([[71001, 71002], [71003, 71004]])
    report = layout.explain(base[0], base[:, 0])
    base.zero_()
    html = pickle.loads(pickle.dumps(report))._repr_html_()
    assert "71003" in html
    assert "1st[0] and 2nd[0] are the same memory" in html


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["uint8", "int32", "int64", "complex64", "complex128"])
def test_a_view_as_another_dtype_is_torchs(torch, name):
    x, z, dtype = torch.zeros(4, 6), torch.zeros(4, dtype=torch.complex64), getattr(torch, name)
    for tensor in (x, x.t(), x[:, :3], x[:, 1:5], x[0, 0], x[:0], z, z.conj(), z.conj().imag):
        report = layout.explain(tensor, view=dtype)
        assert str(report) == str(layout.explain(tensor, view=name))
        try:
            view = tensor.view(dtype)
        except RuntimeError:
            assert kinds(report)[0] == "cannot view"
        else:
            assert f"{name}, with sizes {tuple(view.shape)} and strides {view.stride()}" in str(
                report
            )
