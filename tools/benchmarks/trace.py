"""`trace` of scripts on real torch: against a plain run, and as they grow."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.benchmarks.commands import best_of, python

_ROUND = """
a{i} = torch.arange(12.0).view(3, 4)
b{i} = a{i}.t()
c = b{i}.contiguous()
a{i}[0, 0] = {i}
d = c[1:, ::2]
"""
"""Five statements, of which two name a tensor that outlives them."""
_NAMES = 40
"""The names come round again, so that more statements do not also mean more live tensors."""

_TRAINING = """
import torch
from torch import nn
model = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer = torch.optim.AdamW(model.parameters())
for step in range({steps}):
    x, y = torch.randn(32, 64), torch.randint(10, (32,))
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
"""

_CHILD = """
import runpy, sys, time, torch
start = time.process_time()
{}
print(time.process_time() - start, open("/proc/self/status").read(), file=sys.stderr)
"""
_TRACED = "from layout.cli import main; assert main(['trace', sys.argv[1]]) == 0"
_PLAIN = "runpy.run_path(sys.argv[1])"


def script(statements: int, tensors: int = 0) -> str:
    """So many statements, beside so many more live tensors."""
    rounds = "".join(_ROUND.format(i=i % _NAMES) for i in range(statements // 5))
    return f"import torch\nkept = [torch.zeros(4) for _ in range({tensors})]{rounds}"


def against_plain() -> list[float]:
    """The whole process, traced and plain, for 200 statements."""
    with _saved(script(200)) as path:
        return best_of(5, python("-m", "layout", "trace", path), python(path))


def growth() -> Iterator[tuple[str, str, float, float]]:
    """The work, its baseline of a tenth the size, and what tracing each costs in CPU seconds."""
    more, few = (_cost(script(count))[0] for count in (2000, 200))
    yield "`trace` of 2,000 statements", "200", more, few
    more, few = (_cost(script(200, count))[0] for count in (10_000, 1000))
    yield "`trace` among 10,000 tensors", "among 1,000", more, few


def extra_memory() -> int:
    """The most bytes that tracing adds to the peak, among the largest scripts."""
    largest = script(2000), script(200, 10_000), _TRAINING.format(steps=1000)
    return max(_cost(source)[1] for source in largest)


@cache
def _cost(source: str, rounds: int = 2) -> tuple[float, int]:
    """The CPU seconds and the peak bytes of the quickest traced run, less those of a plain one."""
    with _saved(source) as path:
        traced = min(_run(_CHILD.format(_TRACED), path) for _ in range(rounds))
        plain = _run(_CHILD.format(_PLAIN), path)
    return traced[0] - plain[0], traced[1] - plain[1]


def _run(program: str, path: str) -> tuple[float, int]:
    command = [sys.executable, "-c", program, path]
    alone = os.environ | {"OMP_NUM_THREADS": "1"}  # Idle workers spin, which counts as CPU time.
    report = subprocess.run(command, env=alone, capture_output=True, text=True, check=True).stderr
    return float(report.split()[0]), 1024 * int(re.findall(r"VmHWM:\s*(\d+)", report)[0])


@contextmanager
def _saved(source: str) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        path.write_text(source, encoding="utf-8")
        yield str(path)
