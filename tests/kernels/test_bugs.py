"""Each kind of bug is caught and rightly diagnosed, and the mended kernel passes."""

import sys
from functools import partial

import pytest

from layout.testing import check_kernel

pytestmark = [pytest.mark.oracle, pytest.mark.needs("posix")]

X, W = (4, 6), (6,)
AS_CONTIGUOUS = "seems to read it as if it were contiguous"
NEVER_WRITTEN = "memory that it never wrote"

# The kernel and the shapes of its arguments; then the argument, a layout and the diagnosis.
BUGS = [
    ("forgets_the_weights_stride", [X, W], 1, "element gaps", AS_CONTIGUOUS),
    ("takes_only_the_row_stride", [X, W], 0, "transposed", "as if its last stride were 1"),
    ("writes_empty_like_as_contiguous", [X, W], 0, "transposed", "write `result` as if that"),
    ("writes_with_the_inputs_strides", [X, W], 0, "row gaps", "`result` with the strides of `x`"),
    ("forgets_the_negative_bit", [X, W], 0, "negative bit", "without its negative bit"),
    ("rounds_its_pointer_down", [X], 0, "misaligned", "an address that is rounded down"),
    ("runs_past_its_end", [X], 0, "contiguous", "8 elements, the first after it"),
    ("works_on_a_copy", [X], 0, "transposed", "is left unchanged, although the plain run"),
    ("reads_one_too_many", [X], 0, "contiguous", "reads memory outside `x`"),
    ("starts_at_the_storage", [X], 0, "storage offset", "without its storage offset"),
    ("forgets_the_offset_when_strided", [X], 0, "sliced", "without its storage offset"),
    ("takes_channels_last_for_contiguous", [(2, 3, 4, 5)], 0, "channels last", AS_CONTIGUOUS),
    ("merges_the_leading_dimensions", [(2, 3, 4)], 0, "permuted", "only its last two strides"),
    ("trusts_a_stride_of_size_one", [(5, 1)], 0, "size-1 strides", "only its last stride"),
    ("takes_a_stride_of_0_for_1", [X], 0, "expanded", "as if each stride of 0 were 1"),
    ("trusts_equal_strides", [X, X], None, "transposed", "read each as if it were contiguous"),
    ("uses_its_input_as_scratch", [X], 0, "transposed", "`x` is changed by the kernel"),
    ("skips_the_write_when_strided", [X], 0, "row gaps", NEVER_WRITTEN),
    ("drops_its_tail", [X], None, "contiguous", NEVER_WRITTEN),
]


@pytest.fixture
def diagnoses(caught):
    def check(kernel, args, argument, layout, diagnosis, kwargs=None, **options):
        check_kernel(partial(kernel, mended=True), args, kwargs, allow_refusals=False, **options)
        error = caught(kernel, args, kwargs, **options)
        assert "found 1 problem in" in str(error)
        assert {each.argument for each in error.failures} == {argument}
        assert layout in [each.layout for each in error.failures]
        assert all(diagnosis in each.text for each in error.failures), error
        return error

    return check


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug[0])
def test_a_bug_is_diagnosed(torch, specimens, diagnoses, bug):
    name, shapes, *expected = bug
    diagnoses(getattr(specimens, name), [torch.randn(shape) for shape in shapes], *expected)


def test_the_whole_message(torch, specimens, caught):
    x, weight = torch.ones(2, 3), torch.tensor([1.0, 2.0, 3.0])
    assert str(caught(specimens.forgets_the_weights_stride, (x, weight))).splitlines() == [
        f"check_kernel found 1 problem in {12 if sys.platform == 'linux' else 9} layouts",
        "  `weight` gives a wrong result when its elements have gaps (strides (2,)); "
        "the kernel seems to read it as if it were contiguous",
        "    `result` is nan at [0, 1], not 2; 4 of 6 elements differ",
        '    to rebuild the input: weight.new_full((5,), float("nan"))'
        ".as_strided((3,), (2,)).copy_(weight)",
        "    layouts: 'element gaps', 'sliced', 'expanded'",
    ]


def test_every_input_can_be_rebuilt_from_its_line(torch, caught):
    seen = {}

    def layout_of(z):
        return z.shape, z.stride(), z.storage_offset(), z.is_conj(), z.is_neg()

    def tells_its_layout(z):
        seen[layout_of(z)] = z.clone()
        return str(layout_of(z))

    z = torch.randn(2, 1, 3, 12, dtype=torch.complex64)[..., ::3]
    failures = caught(tells_its_layout, (z,), isolate=False).failures
    assert len({each.layout for each in failures}) == 12
    for failure in failures:
        rebuilt = eval(failure.rebuild, {"torch": torch, "z": z})
        assert str(layout_of(rebuilt)) in failure.text
        assert torch.equal(rebuilt, seen[layout_of(rebuilt)])


@pytest.mark.parametrize("dtype", ["int64", "int8", "bool", "uint16", "float8_e5m2"])
@pytest.mark.parametrize(("shape", "kinds"), [((3, 4), 1), ((3, 4), 5), ((70, 60), 100)])
def test_a_rebuilt_input_has_the_filler_that_the_kernel_saw(torch, caught, dtype, shape, kinds):
    seen = {}

    def memory_of(x):
        return torch.empty(0, dtype=torch.uint8).set_(x.untyped_storage())

    def tells_its_layout(x):
        seen.setdefault((x.stride(), x.storage_offset()), memory_of(x).clone())  # Then decoys.
        return str((x.stride(), x.storage_offset()))

    x = torch.randint(kinds, shape).to(getattr(torch, dtype))
    for failure in caught(tells_its_layout, (x,), isolate=False).failures:
        rebuilt = eval(failure.rebuild, {"torch": torch, "x": x})
        memory = memory_of(rebuilt)
        saw = seen[rebuilt.stride(), rebuilt.storage_offset()][: len(memory)]
        assert (rebuilt.dtype, torch.equal(memory, saw)) == (x.dtype, True), failure.rebuild


def test_the_negative_bit_comes_only_as_torch_makes_it(torch, specimens, caught):
    def sees_the_bit(x):
        return str((x.stride(), x.storage_offset())) if x.is_neg() else ""

    x, real = torch.randn(X), torch.randn(X, dtype=torch.complex64).conj().imag
    (failure,) = caught(sees_the_bit, (x,)).failures
    assert f"is {(real.stride(), real.storage_offset())}" in failure.text
    check_kernel(lambda x: x.contiguous().is_neg(), (x,))
    for dtype in (torch.bfloat16, torch.complex64):  # No complex dtype is made of these.
        check_kernel(sees_the_bit, (x.to(dtype),))


def test_a_conjugate_bit(torch, specimens, diagnoses):
    z = torch.randn(X, dtype=torch.complex64)
    diagnoses(specimens.forgets_the_conjugate_bit, (z,), 0, "conjugate bit", "its conjugate bit")


@pytest.mark.parametrize("index", [[3, 0, 5, 1], [0, 1], [2, 2, 2]], ids=str)
def test_poison_around_indices_is_a_valid_index(torch, specimens, diagnoses, index):
    args = torch.randn(W), torch.tensor(index)
    diagnoses(specimens.takes_its_indices_for_contiguous, args, 1, "element gaps", AS_CONTIGUOUS)


def test_a_tensor_deep_in_an_argument(torch, specimens, diagnoses):
    args = ([torch.randn(X), {"bias": torch.randn(W)}],)
    diagnoses(specimens.misreads_one_of_a_list, args, 0, "sliced", "`tensors[1]['bias']` gives")


def test_one_tensor_read_with_the_strides_of_another(torch, specimens, caught):
    args = torch.randn(X), torch.randn(X)
    check_kernel(partial(specimens.uses_one_tensors_strides_for_both, mended=True), args)
    for failure in caught(specimens.uses_one_tensors_strides_for_both, args).failures:
        assert ["read `b` with the strides of `a`", AS_CONTIGUOUS][failure.argument] in failure.text


def test_an_out_argument(torch, specimens, diagnoses):
    args, out = (torch.randn(X), torch.randn(W)), torch.zeros(X)
    expected = "out", "row gaps", "seems to write it as if it were contiguous"
    error = diagnoses(specimens.takes_out_for_contiguous, args, *expected, {"out": out})
    (gaps,) = (each.text for each in error.failures if each.layout == "row gaps")
    assert "a write outside `out`: 12 elements, the first in a gap, at data pointer +6" in gaps


def test_an_output_that_already_holds_the_answer(torch, specimens, caught):
    def loses_its_write(x, y):
        specimens.dense(y).numpy()[:] = specimens.dense(x).numpy() * 2

    x = torch.randn(X)
    assert {each.argument for each in caught(loses_its_write, (x, x * 2)).failures} == {1}


@pytest.mark.parametrize("allocator", ["numpy", "C++"])
@pytest.mark.parametrize("isolate", [True, False])
def test_an_output_that_is_not_made_from_python(torch, specimens, diagnoses, allocator, isolate):
    allocate = specimens.from_numpy if allocator == "numpy" else torch.ops.aten.empty
    kernel = partial(specimens.skips_the_write_when_strided, allocate=allocate)
    error = diagnoses(kernel, (torch.randn(X),), 0, "transposed", NEVER_WRITTEN, isolate=isolate)
    assert len(error.failures) == 5


@pytest.mark.parametrize("isolate", [True, False])
def test_a_write_past_the_end_of_the_result(torch, specimens, caught, isolate):
    def overruns(x):
        out = torch.empty(x.shape)
        ones = torch.ones(x.numel() + 3)
        specimens.c().copy_by_vectors(specimens.pointer(ones), specimens.pointer(out), len(ones))
        return out.copy_(x)

    (failure,) = caught(overruns, (torch.randn(X),), isolate=isolate).failures
    assert failure.text.splitlines() == [
        "the kernel writes outside `result`, even on contiguous tensors",
        "  it writes up to 12 bytes past the end of `result`",
    ]


@pytest.mark.parametrize(
    ("name", "argument"),
    [("misreads_the_incoming_gradient", "grad"), ("misreads_what_it_saved", 0)],
)
def test_a_backward_pass(torch, specimens, diagnoses, name, argument):
    x = torch.randn(X, requires_grad=True)
    error = diagnoses(getattr(specimens, name), (x,), argument, "expanded", AS_CONTIGUOUS)
    assert "gives a wrong gradient" in str(error)
    check_kernel(getattr(specimens, name), (x.detach(),))


def test_the_gradient_of_a_modules_parameter(torch, specimens, caught):
    class Squares(torch.nn.Linear):
        def forward(self, x):
            return specimens.misreads_the_incoming_gradient(super().forward(x))

    error = caught(Squares(6, 3), (torch.randn(X),))
    assert "the gradient of `weight` is" in str(error)


def test_a_backward_pass_that_writes_its_incoming_gradient(torch, caught):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad.contiguous().mul_(2)

    (failure,) = caught(Twice.apply, (torch.randn(X, requires_grad=True),)).failures
    assert failure.argument == "grad"
    assert failure.text.startswith("the backward pass writes to the incoming gradient `grad`")


@pytest.mark.parametrize("others", [0, 3], ids=["few tensors", "many"])
def test_a_modules_own_tensors_are_varied(torch, specimens, caught, others):
    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.randn(W))
            self.register_buffer("shift", torch.randn(W))

        def forward(self, x):
            return x * specimens.as_if_contiguous(self.weight.detach()) + self.shift

    model = torch.nn.Sequential(Scale(), *(torch.nn.Linear(6, 6) for _ in range(others)))
    error = caught(model.requires_grad_(False), (torch.randn(X),))
    assert {each.argument for each in error.failures} == {"0.weight"}
    assert AS_CONTIGUOUS in error.failures[0].text
    assert eval(error.failures[0].rebuild, {"self": model}).stride() == (2,)
    assert {("0.shift", "element gaps"), ("0.shift", "misaligned")} <= set(error.report.tried)
    check_kernel(
        model, (torch.randn(X),), skip={"0.weight": ["element gaps", "sliced", "expanded"]}
    )


@pytest.mark.parametrize("isolate", [True, False])
def test_every_layout_runs_the_compiled_code(torch, specimens, caught, isolate):
    def ignores_the_second_strides(graph, examples):
        return lambda a, b: graph(a, specimens.as_if_contiguous(b))

    def add(a, b):
        return a + b

    compiled = torch.compile(add, backend=ignores_the_second_strides, dynamic=False)
    args = torch.randn(X), torch.randn(X)
    for step in range(1, 10):  # The caller has used up the limit, too.
        compiled(torch.randn(4, 6 * step)[:, ::step], args[1])
    error = caught(compiled, args, isolate=isolate, skip={1: ["row gaps", "sliced", "expanded"]})
    assert {(1, "transposed"), (1, "element gaps")} <= {
        (f.argument, f.layout) for f in error.failures
    }
    if not isolate:  # It still compiles, and so is still wrong.
        b = torch.randn(6, 4).t()
        assert not torch.equal(compiled(args[0], b), args[0] + b)
    torch.compiler.reset()


def test_a_misread_length_is_the_cause_and_not_the_read_that_it_leads_to(torch, specimens, caught):
    def total(x, lengths):
        count = int(specimens.as_if_contiguous(lengths).sum())
        return x.contiguous().as_strided((count,), (1,)).sum()

    error = caught(total, (torch.randn(6), torch.tensor([3, 1, 2])), skip="expanded")
    assert error.failures[0].text.startswith("`lengths` gives a wrong result")
    assert AS_CONTIGUOUS in error.failures[0].text


def test_wrong_indices_are_no_tie(torch, specimens, caught):
    x = torch.randint(4, (5, 40))
    for pick in (lambda x: x.sort().indices, lambda x: x.argmax(1)):
        error = caught(lambda x, pick=pick: pick(specimens.as_if_contiguous(x)), (x,))
        assert "transposed" in [each.layout for each in error.failures]


def test_a_sort_that_is_asked_to_be_stable_has_no_choice_among_ties(torch, caught):
    def argsort(x, stable):
        last_first = x.shape[-1] - 1 - x.flip(-1).argsort(stable=True)
        return x.argsort(stable=True) if x.is_contiguous() else last_first

    x = torch.randint(4, (2, 10))
    assert "among equal values" in str(check_kernel(argsort, (x,), {"stable": False}))
    assert caught(argsort, (x,), {"stable": True}).failures[0].layout == "transposed"


@pytest.mark.parametrize(
    ("fake", "argument", "layout", "text"),
    [
        ("shape", None, "contiguous", "has shape (6,), and the real kernel gives (4, 6)"),
        ("dtype", None, "contiguous", "has dtype torch.float64"),
        ("strides", 0, "transposed", "has strides (1, 4), and the real kernel gives (6, 1)"),
    ],
)
def test_a_fake_kernel(torch, specimens, diagnoses, fake, argument, layout, text):
    diagnoses(specimens.has_a_wrong_fake, (torch.randn(X), fake), argument, layout, text)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float64", "complex64"]
)
def test_a_bug_shows_in_every_dtype(torch, specimens, caught, dtype):
    x = torch.randint(2 if dtype == "bool" else 100, (64, 96)).to(getattr(torch, dtype))
    error = caught(lambda x: specimens.as_if_contiguous(x).clone(), (x,))
    layouts = ["transposed", "row gaps", "element gaps", "sliced", "expanded"]
    assert [each.layout for each in error.failures if AS_CONTIGUOUS in each.text] == layouts


@pytest.mark.parametrize(
    "finish",
    [
        lambda x: x * 1e-12,
        lambda x: x + 100,
        lambda x: x.floor(),
        lambda x: x.bfloat16().softmax(-1),
        lambda x: x.argmax(-1),
        lambda x: x.log(),
        lambda x: x + x.new_tensor([-1e9, 0, 0] * 32),
        lambda x: x * x.new_empty(x.shape).bernoulli_(0.5),
    ],
    ids=["tiny", "shifted", "stepped", "bfloat16", "integer", "NaNs", "masked", "random"],
)
def test_the_tolerance_hides_no_bug(torch, specimens, caught, finish):
    def kernel(x):
        return finish(specimens.as_if_contiguous(x) if x.t().is_contiguous() else x)

    (failure,) = caught(kernel, (torch.randn(64, 96),)).failures
    assert failure.layout == "transposed"
    assert AS_CONTIGUOUS in failure.text


def test_a_cause_is_not_guessed(torch, caught):
    error = caught(lambda x: x + (0 if x.is_contiguous() else 0.01), (torch.randn(X),))
    assert "found 1 problem" in str(error)
    assert not any(";" in each.text.splitlines()[0] for each in error.failures)


def test_an_error_that_poison_causes_is_no_refusal(torch, specimens, caught):
    def checks_its_result(x):
        result = specimens.as_if_contiguous(x) + 1
        assert result.isfinite().all()
        return result

    error = caught(checks_its_result, (torch.randn(W),))
    assert (error.failures[0].layout, error.refusals) == ("element gaps", [])


def test_a_kernel_that_returns_one_buffer_every_time(torch, specimens, caught):
    buffer = torch.empty(X)
    error = caught(lambda x: buffer.copy_(specimens.as_if_contiguous(x)), (torch.randn(X),))
    assert AS_CONTIGUOUS in error.failures[0].text
