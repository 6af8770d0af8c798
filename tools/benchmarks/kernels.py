"""`check_kernel` on a matmul, against the calls that it makes and the tensors that it is given."""

import json
import re
import subprocess
import sys
from pathlib import Path
from time import perf_counter

_SIZE = 1024


def measure() -> list[list[float]]:
    """Our seconds and the calls', then our bytes and the tensors'. It runs in a new process."""
    command = [sys.executable, "-m", __name__]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def _measure(rounds: int = 5) -> list[list[float]]:
    import torch

    from layout.kernels.slots import placement_of, viewed
    from layout.testing import check_kernel

    args, calls = (torch.randn(_SIZE, _SIZE), torch.randn(_SIZE, _SIZE)), []

    def recorded(a, b):
        calls.append((placement_of(a), placement_of(b)))
        return a @ b

    nbytes = sum(each.nbytes for each in (*args, torch.matmul(*args)))
    before = _memory("VmRSS")
    check_kernel(recorded, args)
    growth = _memory("VmHWM") - before
    # The same calls in the same layouts, with none of the checking around or inside them.
    storages = [torch.randn(3 * _SIZE**2).untyped_storage() for _ in args]
    replays = [
        [viewed(storage, torch.float32, each) for storage, each in zip(storages, call, strict=True)]
        for call in calls
    ]
    checks, kernels = [], []
    for _ in range(rounds):
        start = perf_counter()
        check_kernel(torch.matmul, args)
        middle = perf_counter()
        for a, b in replays:
            a @ b
        checks.append(middle - start)
        kernels.append(perf_counter() - middle)
    return [[min(checks), min(kernels)], [growth, nbytes]]


def _memory(field: str) -> int:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


if __name__ == "__main__":
    print(json.dumps(_measure()))
