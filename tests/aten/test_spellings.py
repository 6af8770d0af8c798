"""Torch's everyday spellings give torch's answer, or an error that names what to use instead."""

import copy
import random
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import layout
from layout.api.torch_names import FUNCTIONS
from layout.rules import indexing
from layout.rules.geometry import Geometry

EXAMPLES = Path(__file__).with_name("examples.txt").read_text("utf-8").split("\n\n")[1:]
DTYPES = ("bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64", "complex64")


@pytest.mark.oracle
@pytest.mark.parametrize("script", EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_prints_torchs_answer(torch, sim, capsys, script):
    exec(script, {"torch": torch})
    expected = capsys.readouterr().out
    exec(script, {"torch": sim})
    assert capsys.readouterr().out == expected != ""


@pytest.mark.oracle
def test_printing(torch, sim):
    rng, numbers = random.Random(0), np.random.default_rng(0)
    for _ in range(200):
        shape = [rng.choice((0, *(1, 2, 3, 7, 13) * 5)) for _ in range(rng.randrange(4))]
        data = numbers.normal(size=[*shape, 2]) * 10.0 ** rng.choice((-5, 0, 0, 1, 1, 2, 9))
        data = rng.choice((data, data.round(), data + 40, np.zeros_like(data)))
        name, device = rng.choice(DTYPES), rng.choice(("cpu",) * 9 + ("meta",))
        if data.size and "int" not in name and rng.random() < 0.3:
            data.flat[0] = rng.choice((np.nan, np.inf, -np.inf, -0.0))
        data = data.view(complex)[..., 0] if name == "complex64" else data[..., 0]
        real = torch.tensor(data).to(getattr(torch, name)).to(device)
        real = real.expand(rng.choice(([], [], [], [200])) + shape)
        ours = sim.from_torch(real)
        assert (repr(ours), f"{ours}") == (repr(real), f"{real}")


@pytest.mark.oracle
@pytest.mark.filterwarnings("ignore:Casting complex", "ignore:ComplexHalf")
@pytest.mark.parametrize("name", DTYPES)
def test_conversions_truth_and_comparisons(torch, sim, name):
    def answers(module):
        tensor = module.tensor([0, 0.1, 1, 2.7, 255.0], dtype=module.float64).to(
            getattr(module, name)
        )
        yield [tensor.to(getattr(module, other)).tolist() for other in DTYPES]
        for each in tensor:
            yield bool(each), complex(each), repr(each == tensor[2]), each == None  # noqa: E711
            for number in (True, 0, -1, 255, 0.1, 2.7, 1j):
                yield bool(each == number), bool(number != each[None])
                if name != "complex64" and number != 1j:
                    yield int(each), float(each), bool(each < number), bool(number <= each)

    assert list(answers(sim)) == list(answers(torch))


@pytest.mark.oracle
def test_every_function_is_torchs(torch, sim):
    assert [name for name in FUNCTIONS if not hasattr(torch, name)] == []
    assert [name for name in FUNCTIONS if not hasattr(type(sim.empty(1)), name)] == []


QUESTIONS = """
    x.contiguous() is x; x.t().contiguous() is x; x.to(x.dtype) is x; x.detach() is x
    x.untyped_storage() is x.untyped_storage(); x.untyped_storage() is x[1:].untyped_storage()
    x.untyped_storage() is x.clone().untyped_storage(); x.storage() is x.storage()
    x.dtype == torch.float32; torch.float32 == x.dtype; x.dtype != torch.float32
    x.dtype in {torch.float32}; x.dtype in {torch.int8}; {x.dtype: 1}.get(torch.float32)
    x.dtype is module.float; copy.deepcopy(x.dtype) is x.dtype; x.dtype == "float32"
    x.dtype == "torch.float32"; x.dtype in {"float32"}; x.dtype == x.layout
    x.device == "cpu"; x.device != "cpu"; x.device in {"cpu"}; x.device.type == "cpu"
    x.device == torch.device("cpu"); torch.device("cpu") == x.device
    x.device == x.to("meta").device
    x.device in {torch.device("cpu")}; x.device == module.device("cpu"); str(x.device)
    module.device("cuda", 1) == torch.device("cuda:1"); copy.copy(x.device) == x.device
    x.layout == torch.strided; x.layout in {torch.strided}; x.layout == "strided"
    module.channels_last in {torch.channels_last}; x.shape in {torch.Size([2, 3])}
"""


@pytest.mark.oracle
@pytest.mark.filterwarnings("ignore:TypedStorage")
def test_identity_equality_and_hashes_are_torchs(torch, sim):
    def answers(module):
        names = {"torch": torch, "module": module, "copy": copy, "x": module.zeros(2, 3)}
        questions = QUESTIONS.strip().replace("\n", ";").split(";")
        return {each: eval(each, names) for each in questions}

    assert answers(sim) == answers(torch)


def test_a_storages_one_python_object_holds_one_count_and_can_be_made_again(sim):
    x = sim.zeros(2)
    first, second = x.untyped_storage(), x.untyped_storage()
    assert second.use_count() == 2
    first.destroy()
    assert x.untyped_storage().use_count() == 2


def test_using_a_dtype_or_a_device_does_not_import_torch():
    program = """import layout, sys
sim = layout.Simulator("2.13")
x = sim.zeros(2, dtype=sim.int8, device=sim.device("cpu"), layout=sim.strided)
y = sim.empty(2, dtype=x.dtype, device=x.device).view(x.dtype).to(x.device, sim.half)
assert y.contiguous(sim.contiguous_format).dtype == sim.float16 and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


REFUSED = {
    "bool(t)": "has 6; use .tolist()",
    "t == 1": "a.equal(b)",
    "t[0, 0] == sim.tensor(1)": "one dtype",
    "t[0] in t": "a.equal(b)",
    "t + 1": ".numpy()",
    "2 * t": ".numpy()",
    "-t": ".numpy()",
    "t @ t": ".numpy()",
    "t.sum()": ".numpy()",
    "t.float()": ".to(dtype)",
    "t.requires_grad": "no autograd",
    "t.requires_grad = True": "no autograd",
    "t.storage()[0]": "as_strided",
    "t.expand_as([1])": "expected a Tensor",
    "t.expand(*[2] + [1] * 2000, 2, 3).clone()": "contiguous_format",
    "t._base": "layout.explain",
    "sim.zeros(2, requires_grad=True)": "no autograd",
    "sim.cat([t, t])": "sim.tensor",
    "sim.from_numpy(0)": "sim.tensor",
    "sim.manual_seed(0)": "leave it out",
    "sim.t([1])": "expected a Tensor",
    "t[[0, 1]]": "index .numpy()",
    "t[sim.tensor([0])]": "index .numpy()",
    "t[sim.tensor(True)]": "index .numpy()",
    "t.set_size(0, n)": "int(n)",
    "t[0] = [1, 2, 3]": "sim.tensor",
    "t[0] += 1": ".numpy()",
    "t[0, 0] = 1e300": "does not fit",
    "t[:, 1:] = t[:, :-1]": "order of the writes",
    "t.view(6).unfold(0, 2, 1)[:] = sim.arange(2)": "order of the writes",
    "t.expand(2**40, 2, 3).tolist()": "take a part",
    "t[:0].view(2**40, 0).tolist()": "take a part",
    "t.expand(2**40, 2, 3).unbind()": "65,536",
    "len(t[0, 0])": "no dimensions",
    "range(t[0, 0])": "integer",
    "t.to('meta').tolist()": "no values",
    "sim.rand(2, dtype=sim.int8)": "floating-point",
}


@pytest.mark.parametrize(("source", "advice"), REFUSED.items(), ids=REFUSED)
def test_a_refusal_names_the_alternative_and_changes_nothing(sim, source, advice):
    t, n = sim.arange(6.0).view(2, 3), sim.symbol("n", 1)
    with pytest.raises((layout.LayoutError, TypeError, AttributeError)) as caught:
        exec(source, {"t": t, "n": n, "sim": sim})
    assert advice in str(caught.value)
    assert (t.tolist(), t._version, sim.guards) == ([[0, 1, 2], [3, 4, 5]], 0, ())


def test_the_error_of_a_view_is_explains_finding(sim):
    tensor = sim.empty(2, 3, 4).transpose(0, 1)
    with pytest.raises(layout.CheckError) as caught:
        tensor.view(6, 4)
    assert str(caught.value) == layout.explain(tensor, view=(6, 4)).findings[0].text


def test_the_cpp_spellings_give_plain_values(sim):
    t = sim.empty((2, 3), "half")
    answers = t.dtype(), t.device(), t.layout(), t.itemsize(), t.sizes()
    assert repr(answers) == "('float16', 'cpu', 'strided', 2, (2, 3))"
    assert (t.device.index, sim.empty(1, device="cuda:3").device.index) == (None, 3)
    assert {t: 1}[t] == 1
    assert repr(sim.empty("n=4,3").shape) == "torch.Size([n, 3])"
    assert sim.guards == ()


def test_printing_is_no_step_of_a_trace_and_never_fails(sim):
    broken = sim.empty(2)
    broken.set_sizes_contiguous([3])
    tensors = [
        *(
            sim.ones(2),
            sim.ones(2, device="cuda:1"),
            sim.empty(1, "float8_e5m2"),
            sim.ones([1] * 70),
        ),
        *(
            sim.ones(1).expand([7] * 20),
            sim.empty("n=2"),
            sim.empty(2, layout="sparse_coo"),
            broken,
        ),
    ]
    with sim.trace() as trace:
        texts = [f"{tensor}" for tensor in tensors]
    assert (list(trace), trace.calls) == ([], [])
    assert texts[:2] == ["tensor([1., 1.])", "tensor(..., device='cuda:1', size=(2,))"]
    assert [text[:11] for text in texts[2:]] == ["tensor(...,"] * 3 + ["<Tensor at "] * 3


def test_random_values_repeat_between_runs_and_not_within_one():
    def run():
        with layout.Simulator("2.13") as sim:
            return (
                sim.rand(500, dtype="bfloat16").tolist(),
                sim.randn(3).tolist(),
                sim.randn(3).tolist(),
            )

    uniform, first, second = values = run()
    assert (values, first != second) == (run(), True)
    assert 0 <= min(uniform) < 0.1 < 0.9 < max(uniform) < 1


def test_many_indices_make_few_whole_geometries():
    base = Geometry([2] + [1] * 2999, [1] * 3000, 0)
    steps = list(indexing.steps(base, (1, *(0,) * 2999)))
    assert [(len(each.sizes), each.offset) for each in steps] == [(2999, 1), (0, 1)]


HUGE = np.broadcast_to(np.float64(1), (20_000, 20_000))


@pytest.mark.parametrize(
    "data",
    [HUGE, [HUGE[:5000]] * 4, [[0.0] * 20_000] * 20_000, range(10**9)],
    ids=["array", "arrays", "one row again and again", "range"],
)
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_a_huge_array_like_is_refused_before_it_is_copied(sim, data, dtype):
    sim.tensor([1])
    tracemalloc.start()
    try:
        with pytest.raises(layout.LimitExceeded):
            sim.tensor(data, dtype)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_dtype_that_a_release_lacks():
    with (
        layout.Simulator("1.13") as sim,
        pytest.raises(AttributeError, match="has no dtype uint16"),
    ):
        sim.zeros(1, dtype=sim.uint16)


@pytest.mark.parametrize("name", ["flip", "roll", "cat", "index_select"])
def test_a_copying_operator_is_not_called_arithmetic(sim, name):
    for owner in (sim, sim.arange(4)):
        with pytest.raises(AttributeError, match=f"no {name}: it is a copying operator"):
            getattr(owner, name)
