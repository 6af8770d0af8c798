"""Which lines copy, and why. Counts and bytes are those of torch's own profiler."""

import inspect
import json
import random
import threading

import pytest

import layout
from tests.tracing.profiled import by_layout, by_the_profiler, sample_calls
from tests.tracing.runs import TRACE, project, run

pytestmark = [pytest.mark.oracle, pytest.mark.usefixtures("torch")]

HARD = ["combinations", "matrix_exp", "nn.functional.bilinear", "linalg.multi_dot", "addmm"]
"""These free a temporary copy before they allocate their result, or start that from an input."""


@pytest.mark.filterwarnings("ignore")
def test_operator_samples_in_strided_layouts_agree_with_the_profiler(torch):
    from torch.testing._internal.common_methods_invocations import op_db

    chosen = [*random.Random(0).sample(op_db, 120), *(e for e in op_db if e.name in HARD)]
    calls = [(each.name, call) for each in chosen for call in sample_calls(torch, each)]
    expected = [(name, by_the_profiler(torch, call)) for name, call in calls]
    assert [(name, by_layout(call)) for name, call in calls] == expected
    assert sum(bool(copies) for _, copies in expected) > 60


def test_a_transformers_training_step_agrees_with_the_profiler(torch):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def step():
        layer.zero_grad()
        layer(torch.rand(3, 5, 16)).square().mean().backward()

    expected = by_the_profiler(torch, step)
    assert by_layout(step) == expected
    assert any("Backward" in operator for operator in expected)


def copies_of(torch, source):
    """`x` is a 4 by 8 tensor of floats, and `t` its transpose."""
    x = torch.rand(4, 8)
    variables = {"torch": torch, "nn": torch.nn, "x": x, "t": x.t(), "__name__": "case"}
    with layout.copies() as found:
        exec(compile(inspect.cleandoc(source), "case.py", "exec"), variables)
    return found


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("t.contiguous()", ("contiguous", "layout", 128)),
        ("t.reshape(-1)", ("reshape", "layout", 128)),
        ("t.softmax(1)", ("softmax", "layout", 128)),
        ("nn.functional.layer_norm(t, (4,))", ("layer_norm", "layout", 128)),
        ("x.view(1, 2, 4, 4).to(memory_format=torch.channels_last)", ("to", "layout", 128)),
        ("x.double()", ("to", "conversion", 256)),
        ("x.clone()", ("clone", "explicit", 128)),
        ("x[0] = x[1]", ("copy_", "explicit", 32)),
        ("x.repeat(2, 1)", ("repeat", "explicit", 256)),
        ("torch.cat([x, x])", ("cat", "explicit", 256)),
        ("x[[0, 2]]", ("index", "explicit", 64)),
        ("x.contiguous().reshape(-1).float()", None),
        ("x[0] = 1; x[1:] += 1; torch.zeros(3) + t.sum(); str(t)", None),
    ],
)
def test_kinds(torch, source, expected):
    found = [(copy.operator, copy.kind, copy.nbytes) for copy in copies_of(torch, source)]
    assert found == ([expected] if expected else [])


def test_a_reason_names_the_input_and_the_line_that_made_it_so(torch):
    source = """
        k = torch.rand(2, 64, 4, 8)
        k = k.transpose(1, 2)
        q = torch.rand(2, 4, 64, 8)
        for _ in range(12):
            q @ k.transpose(-2, -1)
    """
    (copy,) = copies_of(torch, source)
    assert (copy.file, copy.line, copy.count, copy.nbytes) == ("case.py", 5, 12, 12 * 16384)
    assert copy.text == (
        "matmul copied k (16 KiB, 12 times): dimensions 0 and 1 cannot merge, since line 2 "
        "transposed it"
    )


def test_the_layer_that_loses_channels_last_is_named(torch):
    source = """
        model = nn.Sequential()
        model.features = nn.Sequential(nn.Conv2d(3, 4, 3), nn.InstanceNorm2d(4), nn.Conv2d(4, 4, 3))
        image = torch.rand(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
        model(image)
    """
    (copy,) = (copy for copy in copies_of(torch, source) if "is lost" in copy.text)
    assert (copy.line, "in features.1 (InstanceNorm2d)" in copy.text) == (4, True)


def test_a_copy_in_a_backward_pass_goes_to_its_forward_line(torch):
    source = """
        y = x.requires_grad_().mul(2).view(2, 16)
        z = y.t() * torch.rand(16, 2)
        z.backward(torch.rand(16, 2))
    """
    found = [(copy.operator, copy.line) for copy in copies_of(torch, source)]
    assert found == [("ViewBackward0", 1)]


def test_the_table_has_the_most_bytes_first_and_blocks_may_nest_or_fail(torch):
    x = torch.ones(8, 8)
    with pytest.raises(RuntimeError, match="shape"), layout.copies() as outer:  # noqa: PT012
        x[0].clone()
        with layout.copies() as inner:
            x.t().contiguous()
        x.view(7)
    x.clone()
    assert [copy.operator for copy in outer] == ["contiguous", "clone"]
    assert inner == outer[:1]
    assert f"256 bytes 1 layout test_copies.py:{inner[0].line}" in " ".join(str(outer).split())


def test_counting_disturbs_no_count_no_profiler_and_no_other_thread(torch):
    a, b = torch.ones(2, 2), torch.zeros(2, 2)
    with torch.profiler.profile() as profile, layout.copies() as found:
        worker = threading.Thread(target=a.clone)
        worker.start()
        worker.join()
        a.clone()
    with layout.copies():
        a.clone()
        counts = a._use_count(), layout.inspect(a).weak_use_count
        torch.utils.swap_tensors(a, b)
    assert counts == (b._use_count(), layout.inspect(b).weak_use_count)
    assert [copy.count for copy in found] == [1]
    assert "aten::clone" in {event.name for event in profile.events()}


def test_summary_counts_a_whole_run_and_records_no_steps(tmp_path):
    source = "import torch\nx = torch.ones(4, 4)\nfor i in range(6000):\n    y = x.t().reshape(-1)"
    report = json.loads(
        run(project(tmp_path, source), *TRACE, "--summary", "--json", "main.py").stdout
    )
    (copy,) = report["copies"]
    assert (report["steps"], copy["line"], copy["count"], copy["nbytes"]) == ([], 4, 6000, 384_000)


def test_a_name_is_not_charged_with_another_tensors_bytes(torch):
    (copy,) = copies_of(torch, "x.clone(), torch.ones(1000).clone()")
    assert copy.text.startswith("clone copied x and others (")


def test_a_checkpoints_second_pass_is_not_blamed_on_the_node_that_ran_it(torch):
    source = """
        from torch.utils.checkpoint import checkpoint
        net = nn.Sequential(nn.ZeroPad1d(1), nn.Linear(10, 2, bias=False))
        checkpoint(net, x, use_reentrant=False).backward(torch.ones(4, 2))
    """
    found = [(copy.operator, copy.in_backward) for copy in copies_of(torch, source)]
    assert found == [("pad", False), ("pad", True)]


def test_a_bias_inside_a_fused_layer_is_no_copy(torch):
    source = """
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
        with torch.no_grad(): layer(x.view(2, 2, 8))
    """
    assert not [copy for copy in copies_of(torch, source) if "bias" in copy.text]
