"""A right kernel raises no alarm, whatever it takes and returns."""

import collections
import copy
import ctypes
import dataclasses
import random

import numpy as np
import pytest

from layout.testing import check_kernel

pytestmark = pytest.mark.oracle

Pair = collections.namedtuple("Pair", "first second")
Box = dataclasses.make_dataclass("Box", ["item"], frozen=True)

# Each is a function and its arguments. `x` is a matrix, and `g` makes a tensor that requires grad.
CALLS = {
    "one tensor twice": "lambda a, b: a.add_(b) if a is b else 1 / 0, x, x",
    "views of one storage": "F.scaled_dot_product_attention, *randn(2, 5, 12).chunk(3, -1)",
    "mixed results": "lambda x: {'a': x + 1, 'b': (x.sum().item(), None, 's', object())}, x",
    "a numpy result": "lambda x: x.resolve_neg().numpy().sum(0), x",
    "containers": "lambda b, p: Box(b.item + p.first), Box(x), Pair(x + 1, x.shape)",
    "ties": "lambda x: x.topk(2), g(4, 6)",
    "ties among integers": "torch.sort, torch.randint(4, (5, 40))",
    "ties, and only the indices": "torch.argsort, torch.randint(4, (50,))",
    "a lazy module": "nn.LazyLinear(3), x",
    "running statistics": "nn.BatchNorm1d(6), x",
    "a module of many tensors": "nn.Sequential(*(nn.Linear(6, 6) for _ in range(3))), x",
    "a scripted module": "torch.jit.script(nn.Linear(6, 2)), x",
    "a copy of the whole storage": "lambda x: copy.deepcopy(x) + 1, x",
    "a copy of the strides": "lambda x: x.new_empty_strided(x.shape, x.stride()).zero_(), x",
    "an error that it handles": "lambda x: survives(lambda: (x + 1) @ (x + 2)) or x + 1, x",
    "a shape from the values": "lambda x: x[x > 0], g(4, 6)",
    "indices": "F.embedding, torch.randint(4, (3, 5)), g(4, 6)",
    "NaN and infinity": "lambda x: (x.softmax(1), x.sum(0), x.max()), x.relu().log() * (x > -1)",
    "NaN in place": "torch.exp_, x.log()",
    "an empty tensor": "torch.mul, g(0, 6), g(6)",
    "no dimensions": "torch.mul, g(()), g(())",
    "an empty out": "lambda x, out: torch.neg(x, out=out), x, torch.empty(0)",
    "a change of shape": "lambda x, out: out.resize_(6, 4).t_().copy_(x), x, randn(1)",
    "a change of size": "lambda x, out: out.resize_(x.shape).copy_(x), randn(150, 150), randn(1)",
    "strided examples": "torch.mm, randn(6, 4).t(), randn(6, 20)[:, 3:9:2]",
    "overlapping examples": "torch.add, randn(3).expand(8, 3), randn(10).unfold(0, 3, 1)",
    "lazy examples": "torch.mul, (x * 1j).conj(), (x * 1j).conj().imag",
    "sparse": "torch.sparse.mm, x.relu().to_sparse().requires_grad_(), g(6, 3)",
    "a sparse gradient": "lambda i, w: F.embedding(i, w, sparse=True), torch.arange(2), g(4, 6)",
    "in place in a graph": "lambda x, w: x.mul_(w), g(4, 6) * 1, g(6)",
    "a parameter": "lambda x, w: x @ w if type(w) is nn.Parameter else 1 / 0, x, nn.Parameter(x.T)",
    "a recurrent module": "nn.GRU(2, 3), g(3, 2)",
    "a function transform": "torch.vmap(lambda x: torch.zeros_like(x) + x.clone()), x",
    "the identity": "lambda x: x, x",
    "cancellation": "lambda x: x.sum(0), (lambda y: y - y.mean(0))(randn(300, 20) * 1000)",
    "a large mean": "lambda x: (x - x.mean(1, True)) / (x.var(1, keepdim=True) + 1e-5), x + 1000",
    "an inverse": "torch.linalg.inv, g(12, 12)",
    "a matrix that must be definite": "torch.linalg.cholesky, x @ x.T + torch.eye(4)",
    "three generators": "lambda x: x * np.random.rand() + random.random() + torch.rand(6), x",
    "its own generator": "lambda x, own: x + torch.rand(6, generator=own), x, torch.Generator()",
    "dropout": "F.dropout, g(8, 12)",
    "a random fill": "torch.Tensor.normal_, randn(8, 12)",
}


def survives(call):
    """Its temporaries are freed while the error unwinds, which must not lose the error."""
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        call()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("source", CALLS.values(), ids=CALLS)
def test_a_call_passes(torch, source):
    names = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "randn": torch.randn}
    names |= {"np": np, "random": random, "Pair": Pair, "Box": Box, "x": torch.randn(4, 6)}
    names |= {"copy": copy, "survives": survives}
    names["g"] = lambda *shape: torch.randn(*shape, requires_grad=True)
    fn, *args = eval(f"({source})", names)
    report = check_kernel(fn, args, allow_refusals=False)
    assert {"storage offset", "misaligned"} <= {layout for _, layout in report.tried}


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize(
    "name",
    [
        *("bool", "uint8", "int16", "int64", "uint32", "float16", "bfloat16", "float64"),
        *("complex32", "complex128", "float8_e4m3fn"),
    ],
)
def test_every_dtype_is_kept(torch, name):
    dtype = getattr(torch, name)

    def kernel(x):
        assert x.dtype == dtype
        has_sums = name not in ("uint32", "complex32", "float8_e4m3fn")
        return x.clone(), x.sum(0) if has_sums else None

    check_kernel(kernel, ((torch.randn(37, 65) * 3).to(dtype),), allow_refusals=False)


@pytest.mark.needs("posix")
def test_a_long_sum_may_be_added_in_another_order(torch, specimens):
    def total(x):
        if specimens.dense(x) is not x:
            return x.sum()
        return torch.tensor(specimens.c().total(specimens.pointer(x), x.numel()))

    x = torch.randn(300, 300)
    for example in (x - x.mean(), x.abs()):
        assert total(example) != example.sum()
        check_kernel(total, (example,))


def test_values_that_expanding_made_invalid_are_not_held_against_the_kernel(torch):
    def place(x, order):
        """Equal indices leave places unwritten, and it is the caller's job to give none."""
        return torch.empty(len(x)).index_copy_(0, order, x) if order.stride(0) else x[order] * 0

    x = torch.randn(5)
    report = check_kernel(place, (x, torch.tensor([3, 0, 4, 1, 2])))
    assert report.notes[0].startswith("'expanded' was not tried on `order`")


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_with_autograd_off(torch, mode):
    x, weight = torch.randn(4, 6), torch.randn(6, requires_grad=True)
    with getattr(torch, mode)():
        report = check_kernel(torch.Tensor.mul_, (x.clone(), weight), allow_refusals=False)
    assert report.notes == ["no result requires grad, so no gradient is checked"]


def test_a_right_custom_operator_with_a_size_that_depends_on_the_data(torch):
    @torch.library.custom_op("right::positives", mutates_args=["count"])
    def positives(x: torch.Tensor, count: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        count.add_(1)
        return x[x > 0], x.new_zeros(x.shape).t()  # For one row, its last stride is odd.

    @positives.register_fake
    def _(x, count):
        return x.new_empty(torch.library.get_ctx().new_dynamic_size()), x.new_empty(x.shape[::-1])

    for operator in (positives, torch.ops.right.positives):
        report = check_kernel(operator, (torch.randn(1, 5), torch.zeros(2, dtype=torch.int64)))
        assert (report.notes, report.refusals) == ([], [])


def test_a_module_with_an_expanded_buffer_and_a_second_name_for_its_weight(torch):
    module = torch.nn.Linear(6, 3)
    module.register_buffer("ids", torch.arange(3).expand(4, 3))
    weight, bias = module.weight, module.bias
    report = check_kernel(module, (torch.randn(4, 6),), reference=lambda x: x @ weight.T + bias)
    assert {("weight", "transposed"), ("ids", "expanded")} <= set(report.tried)
    assert module.weight is weight


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_no_lazy_bit_on_what_a_custom_operator_mutates(torch, dtype):
    with torch.library._scoped_library("right", "FRAGMENT") as library:
        library.define("fill(Tensor x, Tensor(a!) out) -> ()")
        library.impl("fill", lambda x, out: out.copy_(x) is None or None, "CPU")
        x, out = torch.randn(2, 4, 6, dtype=getattr(torch, dtype)).clone().unbind()
        report = check_kernel(torch.ops.right.fill, (x, out), allow_refusals=False)
    assert [argument for argument, layout in report.tried if layout.endswith(" bit")] == [0]


def test_smaller_shapes_keep_what_the_example_holds_equal(torch):
    def scale(x, weight, columns):
        """It neither broadcasts nor checks, as much C does not."""
        return x * weight.as_strided((columns,), weight.stride())

    args = torch.randn(4, 6), torch.randn(6), 6
    report = check_kernel(scale, args, reference=lambda x, w, _: x * w, allow_refusals=False)
    assert (None, "smaller shapes") in report.tried


def test_the_reference_decides_which_shapes_are_valid(torch):
    def reference(x):
        assert x.shape == (2, 8)
        return x + 1

    report = check_kernel(
        lambda x: torch.ones(2, 8) + x.sum() * 0 + x, (torch.randn(2, 8),), reference=reference
    )
    assert "'smaller shapes' was not tried, as the reference takes none" in report.notes


def test_sharing_that_the_reference_feels_too(torch, caught):
    def kernel(a, b):
        a.add_(1)
        return b * 2

    base = torch.randn(8)
    (failure,) = caught(kernel, (base[:7], base[1:])).failures
    assert (failure.argument, failure.layout) == (0, "shared storage")
    check_kernel(kernel, (base[:7], base[1:]), reference=kernel)
    check_kernel(kernel, (base[:7], base[1:]), skip="shared storage")
    assert (None, "shared storage") in check_kernel(kernel, (base[::2], base[1::2])).tried


def test_lengths_that_no_longer_add_up_once_repeated_are_not_held_against_it(torch):
    def fill(lengths):
        out = torch.zeros(6)
        ctypes.memset(out.data_ptr(), 0, 4 * int(lengths.sum()))
        return out

    report = check_kernel(fill, (torch.tensor([3, 1, 2]),))
    assert (0, "expanded") not in report.tried
    assert "as the kernel does not take repeated values" in report.notes[0]


def test_an_operator_with_no_fake_kernel_is_not_run_without_data(torch):
    library = torch.library.Library("right", "FRAGMENT")
    library.define("bare(Tensor x) -> Tensor")
    classes = set()
    library.impl("bare", lambda x: classes.add(type(x)) or x + 1, "CompositeExplicitAutograd")
    note, *_ = check_kernel(torch.ops.right.bare, (torch.randn(3),), isolate=False).notes
    assert note.startswith("the fake kernel of right::bare is not checked")
    assert classes == {torch.Tensor}
