"""What `check_kernel` costs: on a small kernel, on a large matmul, and as pytest's flag."""

import json
import mmap
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter

from layout.sources.status import size_in
from tools.benchmarks.commands import best_of, python

_SIZE = 1024
_NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE.

_KINDS = 16
_SUITE = """
import pytest, torch

library = torch.library.Library("bench", "DEF")
library.define("scale(Tensor x, Tensor weight) -> Tensor")
library.impl("scale", torch.mul, "CPU")

@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64])
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
@pytest.mark.parametrize("columns", [5, 6, 7])
def test_scale(dtype, rank, columns):
    x = (9 * torch.rand((2, 3, 4, columns)[-rank:])).to(dtype)
    torch.ops.bench.scale(x, torch.arange(columns, dtype=dtype))
"""


def measure() -> list[list[float]]:
    """For the matmul, our seconds and the calls', then our bytes and the tensors'.

    Then the seconds of a small check. It runs in a new process, whose fork has little to copy.
    """
    command = [sys.executable, "-m", __name__]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def flag(rounds: int = 3) -> float:
    """The seconds that `--c10-check-kernels` adds to a suite, for each kind of call in it."""
    with TemporaryDirectory() as folder:
        Path(folder, "test_scale.py").write_text(_SUITE, encoding="utf-8")
        pytest = "-m", "pytest", folder
        output = subprocess.check_output([sys.executable, *pytest, "--c10-check-kernels"])
        assert f"no problems in {_KINDS} kinds of call".encode() in output
        flagged, plain = best_of(rounds, python(*pytest, "--c10-check-kernels"), python(*pytest))
    return (flagged - plain) / _KINDS


def _matmul(rounds: int = 5) -> list[list[float]]:
    import torch

    from layout.kernels.layouts import Placement
    from layout.kernels.slots import viewed
    from layout.testing import check_kernel

    args = torch.randn(_SIZE, _SIZE), torch.randn(_SIZE, _SIZE)
    nbytes = sum(each.nbytes for each in (*args, torch.matmul(*args)))
    with TemporaryFile("w+", encoding="utf-8") as log:  # The calls are made in a child process.

        def recorded(a, b):
            views = [(each.stride(), each.storage_offset(), each.is_neg()) for each in (a, b)]
            peak = _memory("VmHWM") - _memory("RssFile")
            print(json.dumps([views, peak]), file=log, flush=True)
            return a @ b

        before = _memory("RssAnon")
        check_kernel(recorded, args)
        log.seek(0)
        calls, peaks = zip(*map(json.loads, log), strict=True)

    def rebuilt(values, strides, offset, is_negative):
        placement = Placement(tuple(values.shape), tuple(strides), offset, negative=is_negative)
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
        memory = torch.frombuffer(mmap.mmap(-1, 4 * placement.end, flags), dtype=torch.float32)
        tensor = viewed(memory.untyped_storage(), torch.float32, placement)
        stored = tuple(map(slice, placement.stored_sizes))
        tensor[stored] = values[stored]
        return tensor

    # The same calls in the same layouts, with none of the checking around or inside them.
    def replay():
        seconds = 0.0
        for call in calls:
            a, b = (rebuilt(values, *view) for values, view in zip(args, call, strict=True))
            start = perf_counter()
            a @ b
            seconds += perf_counter() - start
        return seconds

    times = [
        (*best_of(1, lambda: check_kernel(torch.matmul, args)), replay()) for _ in range(rounds)
    ]
    return [list(map(min, zip(*times, strict=True))), [peaks[-1] - before, nbytes]]


def _small(rounds: int = 5) -> float:
    """A layer norm of three tensors, with their gradients and a reference."""
    import torch

    from layout.testing import check_kernel

    def kernel(x, weight, bias):
        return torch.nn.functional.layer_norm(x, weight.shape, weight, bias)

    args = [torch.randn(shape, requires_grad=True) for shape in ((4, 6), 6, 6)]
    return median(
        best_of(1, lambda: check_kernel(kernel, args, reference=kernel))[0] for _ in range(rounds)
    )


def _memory(field: str) -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return size_in(status, field) or 0


if __name__ == "__main__":
    print(json.dumps([*_matmul(), [_small()]]))
