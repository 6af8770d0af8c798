"""What the lessons say, held to real torch."""

import pytest

import layout
from layout.lessons import script_of

pytestmark = pytest.mark.oracle


@pytest.mark.parametrize("name", ["strides", "contiguous", "aliasing"])
def test_real_torch_tells_the_same_lesson(name, torch):
    source = script_of(name).read_text(encoding="utf-8")
    assert source.count("layout.Simulator()") == 1
    said = []
    exec(source.replace("layout.Simulator()", "torch"), {"torch": torch, "print": said.append})
    assert said == [step.text for step in layout.lesson(name).steps if step.op == "print"]


def test_contiguous_returns_the_tensor_and_operators_follow_an_unused_stride(torch):
    grey, weight = torch.ones(1, 1, 2, 2), torch.ones(2, 1, 1, 1)
    assert grey.contiguous() is grey.contiguous(memory_format=torch.channels_last) is grey
    moved = grey.to(memory_format=torch.channels_last)
    assert moved.data_ptr() != grey.data_ptr()
    assert [torch.conv2d(x, weight).is_contiguous() for x in (grey, moved)] == [True, False]


def test_backward_notices_a_write_unless_numpy_made_it(torch):
    weight, x = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weight * x).sum()
    x.numpy()[0] = 77
    loss.backward(retain_graph=True)
    assert weight.grad[0] == 77
    x.detach()[2:] = 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_flows_through_a_clone_and_not_through_detach(torch):
    x = torch.ones(4, requires_grad=True)
    (x.clone() + 10 * x.detach() + 100 * x.detach().clone()).sum().backward()
    assert x.grad.tolist() == [1, 1, 1, 1]


def test_torch_compiles_again_just_where_a_guard_of_the_lesson_fails(torch):
    said, graphs = [], []
    names = {"print": said.append}
    source = script_of("guards").read_text(encoding="utf-8")
    exec(source, names)
    lines = [line for line in source.splitlines() if line.endswith("# one step")]
    body = "".join(f"    {line}\n" for line in lines if " = " in line and "sim." not in line)
    exec(f"def views(x):\n{body}    return turned, rest, packed, third, first, pieces", names)

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(names["views"], backend=backend, dynamic=True, fullgraph=True)
    compiled(torch.empty(8, 6))
    for rows in (7, 6, 12, 3):
        before = len(graphs)
        compiled(torch.empty(rows, 6))
        assert (len(graphs) == before) == (names["broken_by"](rows) == "none"), rows
    assert len(graphs) == 3


def test_torch_refuses_only_the_overlap_of_a_zero_stride(torch):
    torch.zeros(4).unfold(0, 2, 1).add_(1)
    with pytest.raises(RuntimeError, match="single memory location"):
        torch.zeros(4).expand(2, 4).add_(1)


def test_a_view_keeps_its_base_unless_it_is_detached(torch):
    view, detached = torch.ones(4)[2:], torch.ones(4)[2:].detach()
    assert [layout.inspect(each).storage.use_count for each in (view, detached)] == [2, 1]


def test_a_sparse_tensor_has_virtual_strides_and_plain_sizes(torch, sim):
    pair = torch.ones(2, 3).to_sparse(), sim.empty((2, 3), layout="sparse_coo")
    assert [layout.inspect(each).flags["sizes_strides_policy_"] for each in pair] == [1, 1]
