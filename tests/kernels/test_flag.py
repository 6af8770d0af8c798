"""`pytest --c10-check-kernels`, on a suite that knows nothing of it."""

import pytest

pytestmark = [pytest.mark.oracle, pytest.mark.needs("linux")]

OPERATORS = """
import torch

calls = []

def misread(x):
    return x.as_strided(x.shape, torch.empty(x.shape, device="meta").stride()) * 2

def wrapper(weight):
    return misread(weight)

def unused(x):
    return x

library = torch.library.Library("mine", "DEF")
kernels = {"wrong": misread, "old": misread, "right": lambda x: calls.append(1) or x * 2}
for name, kernel in kernels.items():
    library.define(f"{name}(Tensor x) -> Tensor")
    library.impl(name, kernel, "CPU")
"""

SUITE = """
import os, subprocess, sys
import pytest, torch
import mine
from mine import wrapper

@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("rows", [2, 3])
def test_wrong(dtype, rows):
    x = torch.randn(rows, 5, dtype=dtype)
    assert torch.equal(torch.ops.mine.wrong(x), x * 2)

def test_old():
    torch.ops.mine.old.default(torch.randn(4))

def test_the_test_sees_only_its_own_call(capfd):
    reader, writer = os.pipe()
    x, state = torch.ones(3), torch.get_rng_state()
    mine.calls.clear()
    torch.ops.mine.right(x)
    os.close(writer)
    assert os.read(reader, 1) == b""
    assert (mine.calls, capfd.readouterr()) == ([1], ("", ""))
    assert torch.equal(state, torch.get_rng_state())
    assert not torch.overrides.has_torch_function((x,))

def test_a_call_that_raises_is_no_example():
    with pytest.raises(RuntimeError):
        torch.ops.mine.right(torch.ones(3, dtype=torch.float8_e5m2))

@pytest.mark.parametrize("function", [wrapper])
def test_wrapper(function):
    function(torch.randn(4))
"""

INI = """
[pytest]
c10_known_findings =
    torch.ops.mine.old x element gaps, 'sliced', expanded  # Mended in the next release.
    mine::right
c10_kernel_functions =
    mine.wrapper
    mine:unused
"""


def test_a_suite_under_xdist(pytester):
    pytester.makepyfile(mine=OPERATORS, test_it=SUITE)
    pytester.makeini(INI)
    result = pytester.runpytest_subprocess("--c10-check-kernels", "-n", "2")
    result.assert_outcomes(passed=8)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "*= check_kernel =*",
            "mine.wrapper: `weight` gives a wrong result when its elements have gaps*",
            "  reached by test_it.py::test_wrapper?wrapper?",
            "mine::wrong: `x` gives a wrong result when*as if it were contiguous",
            "  reached by test_it.py::test_wrong*",
            "  as a known finding: mine::wrong x transposed, row gaps, element gaps, *",
            "not checked: mine:unused, which no test was seen to call with a tensor",
            "known, but not found in this run: mine::right",
            "found 2 problems, besides 1 known, in 5 kinds of call of 4 operators (8 calls seen)",
        ]
    )


def test_known_findings_pass_and_compiled_code_is_undisturbed(pytester, cpp_library):
    pytester.makepyfile(
        test_it=f"""
        import torch
        torch.ops.load_library({str(cpp_library)!r})
        def twice(x):
            return torch.ops.cpp.loads_past_the_end(x)
        def add(x):
            return x + 1
        def test_it():
            twice(torch.ones(3))
            torch.compile(add, backend="eager", fullgraph=True)(torch.ones(3))
    """
    )
    known, functions = "c10_known_findings=cpp::* x page end", "c10_kernel_functions=test_it.add"
    result = pytester.runpytest_subprocess("--c10-check-kernels", "-o", known, "-o", functions)
    assert result.ret == 0
    result.stdout.fnmatch_lines(["found no problems, besides 1 known, in 1 kind of call*"])


RANKS = """
import pytest, torch, torch.distributed as dist
import torch.distributed._functional_collectives as collectives
import torch.ao.quantization.fx._decomposed

def log(text):  # A child's calls show here too.
    with open("runs", "a") as file:
        print(text, file=file)

@torch.library.custom_op("mine::total", mutates_args=())
def total(x: torch.Tensor) -> torch.Tensor:
    x = x.clone()
    if dist.is_initialized():
        log("total")
        dist.all_reduce(x)
    return x

def join(x):
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    log("join")
    return x + 1

def send(x):
    log("send")
    groups[0].allreduce([x]).wait()

groups = []

def test_torchs_own():
    torch.ops.quantized_decomposed.quantize_per_tensor(torch.ones(3), 0.1, 0, -9, 9, torch.int8)

def test_in_a_group():
    join(torch.ones(3))
    assert collectives.all_reduce(torch.ones(3), "sum", dist.group.WORLD).sum() == 3
    total(torch.ones(3))
    total(torch.ones(3, 2))
    dist.destroy_process_group()

def test_in_a_group_of_its_own():
    groups.append(dist.ProcessGroupGloo(dist.HashStore(), 0, 1))
    send(torch.ones(3))
    groups.clear()
"""


def test_nothing_is_run_again_on_a_process_group(pytester, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    pytester.makepyfile(test_it=RANKS)
    pytester.makeini(
        "[pytest]\nc10_kernel_functions = test_it.join\n test_it.send\nc10_known_findings = mine::*"
    )
    result = pytester.runpytest_subprocess("--c10-check-kernels", timeout=90)
    result.assert_outcomes(passed=3)
    assert (pytester.path / "runs").read_text().split() == ["join", "total", "total", "send"]
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        [
            "*= check_kernel =*",
            "not checked: a call of mine::total (a process group was live, *",
            "not checked: a call of test_it.join (*it starts a process group, *",
            "not checked: a call of test_it.send (a process group was live, *",
            "found no problems in 0 kinds of call * (4 calls seen); 4 kinds of call not checked",
        ],
        consecutive=True,
    )


def test_torchs_operators_are_told_from_a_projects(torch, cpp):
    import torch.ao.quantization.fx._decomposed
    import torch.distributed._functional_collectives

    from layout.kernels.origins import is_custom

    def copy(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    ops = torch.ops
    torchs = [ops.aten.add, ops.prims.add, ops.quantized.add, ops.c10d.allreduce_]
    torchs += [ops.profiler._record_function_exit, ops.quantized_decomposed.quantize_per_tensor]
    torchs += [ops._c10d_functional.wait_tensor, ops._c10d_functional._wrap_tensor_autograd]
    torchs += [ops.inductor.resize_storage_bytes_, ops.quantized.add.out]
    assert list(filter(is_custom, torchs)) == []

    library = torch.library.Library("quantized", "FRAGMENT")
    library.define("a_projects(Tensor x) -> Tensor")
    torch.library.define("origins::defined", "(Tensor x) -> Tensor")
    torch.library.custom_op("origins::decorated", copy, mutates_args=())
    torch.library.triton_op("origins::triton", copy, mutates_args=())
    ours = [ops.quantized.a_projects, ops.origins.defined, ops.origins.decorated.default]
    ours += [ops.origins.triton, cpp.loads_past_the_end]
    assert list(filter(is_custom, ours)) == ours


def test_a_mistyped_layout_is_a_usage_error(pytester):
    known = "c10_known_findings=mine::op x transpose"
    result = pytester.runpytest_subprocess("--c10-check-kernels", "-o", known)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*c10_known_findings: unknown layout*did you mean transposed?"])


def test_calls_are_told_apart_by_their_kind(torch):
    from layout.kernels.suite.kinds import kind_of

    x = torch.ones(3, 4)
    same = [(x, 1, 100, 0.5), (torch.zeros(9, 2), 1, 200, 2.5)]
    assert len({kind_of(args, {}) for args in same}) == 1
    others = [(x, 0), (x, 1), (x, True), (x, "sum"), (x, "max"), (x, None), (x, x), (x, x + 1)]
    others += [(each,) for each in (x, x[0], x[:1], x.double(), x.clone().requires_grad_())]
    assert len({kind_of(args, {}) for args in others} - {None}) == len(others)
    assert kind_of((x.to("meta"), x[:0]), {}) is None
