"""The samples and error cases with which PyTorch tests its own operators."""

import pytest

import layout

pytestmark = [pytest.mark.oracle, pytest.mark.filterwarnings("ignore")]

METHODS = """
    H T __getitem__ as_strided broadcast_to chunk clone conj contiguous diagonal dsplit equal expand
    expand_as flatten hsplit imag item mH mT movedim narrow permute ravel real repeat reshape
    reshape_as resize_ resolve_conj resolve_neg select split split_with_sizes squeeze t tensor_split
    to transpose unbind unflatten unfold unsqueeze view view_as view_as_complex view_as_real vsplit
    zero_
""".split()  # noqa: SIM905
FACTORIES = "arange empty empty_like empty_strided full ones ones_like zeros zeros_like".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def operators():
    pytest.importorskip("torch")
    from torch.testing._internal.common_methods_invocations import op_db

    found = [each for each in op_db if each.name in METHODS + FACTORIES]
    assert {each.name for each in found} == {*METHODS, *FACTORIES}
    return found


def call(module, name, first, args, kwargs):
    if name in FACTORIES or name.startswith("view_as_"):
        return getattr(module, name)(first, *args, **kwargs)
    member = getattr(first, name)
    return member(*args, **kwargs) if callable(member) else member


def twin(torch, sim, value):
    if isinstance(value, torch.Tensor):
        return sim.from_torch(value)
    if type(value) in (list, tuple):
        return type(value)(twin(torch, sim, each) for each in value)
    return value


def simulated(torch, sim, name, sample):
    first, args = twin(torch, sim, (sample.input, sample.args))
    kwargs = dict(sample.kwargs)
    if "out" in kwargs:  # It only gives arange a dtype.
        kwargs["dtype"] = kwargs.pop("out").dtype
    return first, call(sim, name, first, args, kwargs)


def facts(result, first, name):
    if isinstance(result, tuple):
        return [facts(each, first, name) for each in result]
    if not hasattr(result, "stride"):
        return result
    snapshot = layout.inspect(result)
    shares = (
        hasattr(first, "stride")
        and layout.inspect(first).storage.address == snapshot.storage.address
    )
    is_written = not name.startswith(("empty", "resize_")) and snapshot.device == "cpu"
    return (
        *(result.shape, result.stride(), result.storage_offset(), str(result.dtype)),
        *(snapshot.key_set, snapshot.storage.nbytes, dict(snapshot.flags), shares, result._version),
        is_written and str(result.tolist()),
    )


def samples(torch, operator):
    """The longer list where there is one, and a short one of complex numbers."""
    dtypes = operator.supported_dtypes("cpu")
    if torch.float32 in dtypes:
        is_elementwise = operator.name in ("conj", "real")  # Their long lists are of large tensors.
        inputs = operator.sample_inputs if is_elementwise else operator.reference_inputs
        yield from inputs("cpu", torch.float32)
    if torch.complex64 in dtypes:
        yield from operator.sample_inputs("cpu", torch.complex64)


def test_samples(torch, sim, operators):
    agreed, refused = 0, set()
    for operator in operators:
        name = operator.name
        for sample in samples(torch, operator):
            try:
                first, ours = simulated(torch, sim, name, sample)
            except TypeError as error:
                refused.add((name, "would copy" in str(error)))
                continue
            real = call(torch, name, sample.input, sample.args, sample.kwargs)
            assert facts(ours, first, name) == facts(real, sample.input, name), (name, sample.args)
            agreed += 1
    assert agreed > 1100
    assert refused == {("__getitem__", True)}


def test_error_cases(torch, sim, operators):
    cases = [
        (operator.name, case)
        for operator in operators
        if operator.error_inputs_func
        for case in operator.error_inputs("cpu")
    ]
    assert len(cases) > 60
    for name, case in cases:
        with pytest.raises(case.error_type):
            simulated(torch, sim, name, case.sample_input)
