"""What the caller can ask for, what comes back, and what is left as it was."""

import itertools
import pickle
from types import SimpleNamespace

import pytest

from layout.testing import check_kernel

pytestmark = pytest.mark.oracle


@pytest.fixture
def x(torch):
    return torch.randn(4, 6)


def pairs(findings):
    return [(each.argument, each.layout) for each in findings]


def test_a_refusal_is_listed_and_fails_only_when_asked(x, caught):
    def flatten(x):
        return x.view(-1)

    report = check_kernel(flatten, (x,))
    assert pairs(report.refusals) == [
        (0, n) for n in ("transposed", "row gaps", "sliced", "expanded")
    ]
    assert "refused: the kernel raises when `x` is transposed (strides (1, 4))" in str(report)
    assert pairs(caught(flatten, (x,), allow_refusals=False).failures) == pairs(report.refusals)


def test_the_backward_pass_may_refuse_too(torch, x):
    def scale(x):
        y = x * 2
        y.register_hook(lambda grad: grad.view(-1).view_as(grad))
        return y

    assert {each.argument for each in check_kernel(scale, (x.requires_grad_(),)).refusals} == {
        "grad"
    }
    (refusal,) = check_kernel(torch.special.zeta, (x, 2)).refusals
    assert "so no gradient is checked" in refusal.text


def test_tensors_that_are_refused_alone_are_still_tried_together(x, specimens, caught):
    def wants_equal_strides(a, b):
        assert a.stride() == b.stride()
        return specimens.as_if_contiguous(a) + specimens.as_if_contiguous(b)

    assert (None, "row gaps") in pairs(caught(wants_equal_strides, (x, x + 1)).failures)


def test_a_kernel_that_takes_only_the_examples_layout(x):
    def column_major(x):
        assert x.stride(0) == 1, "give me columns"
        return x + 1

    report = check_kernel(column_major, (x.t(),))
    assert report.tried[0] == (None, "as given")
    assert (0, "contiguous") in pairs(report.refusals)
    with pytest.raises(AssertionError, match="give me columns"):
        check_kernel(column_major, (x,))


def test_the_examples_own_layout_is_tried(torch, caught):
    example = torch.randn(4, 35)[:, ::7]
    error = caught(lambda x: x + (x.stride(1) == 7), (example,))
    assert pairs(error.failures) == [(0, "as given")]


def test_layouts_are_left_out_by_name(x, specimens, caught):
    def kernel(a, b):
        return specimens.starts_at_the_storage(a) + specimens.starts_at_the_storage(b)

    names = ["Storage_Offset", "misaligned", "sliced"]
    check_kernel(kernel, (x, x + 1), skip=names)
    check_kernel(kernel, (x, x + 1), skip={0: names, "b": names})
    assert {each.argument for each in caught(kernel, (x, x + 1), skip={"a": names}).failures} == {1}
    assert (0, "sliced") not in pairs(caught(kernel, (x, x + 1), skip="sliced").failures)


def test_a_reference(torch, x, caught):
    x.requires_grad_()
    check_kernel(torch.sigmoid, (x,), reference=lambda x: 1 / (1 + (-x.double()).exp()))
    check_kernel(torch.sum, (x.detach(), 0), reference=lambda x, dim: x.numpy().sum(dim))
    check_kernel(lambda x: x.relu_() is None or None, (x.detach(),), reference=torch.relu)
    error = caught(torch.clone, (x,), reference=torch.relu)
    assert pairs(error.failures) == [(None, "contiguous")]
    error = caught(lambda x: x.relu().detach() + (x - x.detach()), (x,), reference=torch.relu)
    assert "the gradient of `x` is" in str(error)


def test_a_gradient_that_only_one_of_kernel_and_reference_has(x, caught):
    keeps, drops = lambda x: x * 2, lambda x: x.detach() * 2
    error = caught(drops, (x.requires_grad_(),), reference=keeps)
    assert "the gradient of `x` is missing" in str(error)
    (note,) = check_kernel(keeps, (x,), reference=drops).notes
    assert "the gradient had no reference" in note
    assert check_kernel(keeps, (x,), reference=keeps).notes == []


def test_a_reference_tells_which_layout_is_the_right_one(torch, x, caught):
    def assumes_columns(x):
        return x.as_strided(x.shape, (1, len(x))) + 1

    error = caught(assumes_columns, (x.t(),), reference=lambda x: x + 1)
    assert (0, "contiguous") in pairs(error.failures)
    assert (0, "transposed") not in pairs(error.failures)


def test_the_callers_tolerance_replaces_ours(x, caught):
    def off_by(error):
        return lambda x: x * (1 if x.is_contiguous() else 1 + error)

    check_kernel(off_by(1e-6), (x,))
    caught(off_by(1e-6), (x,), rtol=0, atol=0)
    caught(off_by(1e-3), (x,))
    check_kernel(off_by(1e-3), (x,), rtol=1e-2)


@pytest.mark.parametrize("steady_calls", [0, 5])
def test_a_kernel_whose_plain_runs_differ(x, caught, steady_calls):
    calls = itertools.count(-steady_calls)
    (failure,) = caught(lambda x: x + max(next(calls), 0), (x,)).failures
    assert failure.text.startswith("runs of the same call differ from each other, even on")


@pytest.mark.needs("linux")
def test_what_was_not_checked_is_noted(torch, x):
    (note,) = check_kernel(lambda a, b: a @ b, (x.to_sparse(), x.t())).notes
    assert note.startswith("`a` keeps its layout")
    (note,) = check_kernel(lambda x: SimpleNamespace(x=x), (x,)).notes
    assert note == "`result` is not compared, as its class is SimpleNamespace"
    (note,) = check_kernel(lambda x: None, (x,)).notes
    assert note.startswith("the call returns nothing and changes nothing")
    (note,) = check_kernel(lambda a: a * x, (x + 1,)).notes
    assert note.startswith("`x` keeps its layout, as it is not an argument")
    (note,) = check_kernel(lambda a, box: a * box.scale, (x, SimpleNamespace(scale=x + 1))).notes
    assert note.startswith("`box.scale` keeps its layout")
    (note,) = check_kernel(lambda a, array: a + 1, (x, x.numpy().copy())).notes
    assert note == "`array` keeps its layout, as it is a numpy array"
    (note,) = check_kernel(lambda a: torch.linalg.cholesky(a), (x @ x.T + torch.eye(4),)).notes
    assert note == "'expanded' was not tried on `a`, as the kernel does not take repeated values"
    (note,) = check_kernel(lambda a: a + 1, (x[:0],)).notes
    assert note == "`a` keeps its layout, as it is empty"
    (note,) = check_kernel(lambda a: a + 1, (torch.randn(8193),)).notes
    assert note.startswith("'huge strides' was not tried on `a`")


def test_arguments_get_the_names_that_their_author_gave(torch, x, caught):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, image):
            return image + image.storage_offset()

    class Module(torch.nn.Module):
        def forward(self, image):
            return Function.apply(image)

    @torch.library.custom_op("named::shift", mutates_args=())
    def shift(image: torch.Tensor) -> torch.Tensor:
        return Function.apply(image)

    for kernel in (Function.apply, Module(), shift, torch.ops.named.shift):
        assert caught(kernel, (x,)).failures[0].text.startswith("`image` gives a wrong result")
    assert caught(Module(), (), {"image": x}).failures[0].argument == "image"


def test_the_error_survives_pickling(x, caught):
    error = caught(lambda x: x.stride(), (x,))
    assert pickle.loads(pickle.dumps(error)).failures == error.failures


@pytest.mark.parametrize(
    "option",
    [
        {"skip": None},
        {"skip": {0: 3}},
        {"rtol": "1e-3"},
        {"atol": [0]},
        {"reference": 3},
        {"kwargs": [1]},
        {"allow_refusals": "no"},
        {"isolate": "no"},
        {"timeout": "5"},
    ],
    ids=str,
)
def test_an_option_of_the_wrong_type_is_named(torch, x, option):
    with pytest.raises(TypeError, match=f"^{next(iter(option))} must be"):
        check_kernel(torch.relu, (x,), **option)


def test_a_device_whose_storages_cannot_be_sliced_or_resized(torch, x, specimens, monkeypatch):
    """The CPU stands in for MPS."""
    monkeypatch.setattr("layout.kernels.slots._ADDRESSED", ())
    for name in ("__getitem__", "resize_"):
        monkeypatch.setattr(torch.UntypedStorage, name, None)

    def kernel(x):
        return torch.empty(x.shape).copy_(specimens.as_if_contiguous(x))

    with pytest.raises(AssertionError, match=r"(?s)found 1 problem.*as if it were contiguous"):
        check_kernel(kernel, (x,), isolate=False)


def test_a_device_that_has_no_memory_of_its_own_is_refused(torch, x):
    from torch._lazy import ts_backend

    ts_backend.init()
    with pytest.raises(ValueError, match="the tensors of the device 'lazy'"):
        check_kernel(torch.relu, (x.to("lazy"),))


def test_mistakes_in_the_call_are_named(torch, x):
    with pytest.raises(TypeError, match=r"such as \(x,\)"):
        check_kernel(torch.relu, x)
    with pytest.raises(TypeError, match="a function to check, not Tensor"):
        check_kernel(x.relu(), (x,))
    with pytest.raises(ValueError, match="no tensor"):
        check_kernel(lambda: x.relu())
    with pytest.raises(ValueError, match="did you mean transposed"):
        check_kernel(torch.relu, (x,), skip="transpose")
    with pytest.raises(ValueError, match="did you mean weight"):
        check_kernel(lambda weight: weight, (x,), skip={"wieght": "expanded"})
    with pytest.raises(ValueError, match="rtol must be 0 or more"):
        check_kernel(torch.relu, (x,), rtol=-1)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        check_kernel(torch.mm, (x, x))
    with pytest.raises(ZeroDivisionError):
        check_kernel(torch.relu, (x,), reference=lambda x: 1 / 0)
