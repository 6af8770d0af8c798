"""`trace` and `copies` on real torch: against a plain run, and as a script grows."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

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

_TRANSFORMER = """
import layout
from torch import nn
layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
model = nn.Sequential(nn.Embedding(65, 128), nn.TransformerEncoder(layer, 2), nn.Linear(128, 65))
optimizer = torch.optim.AdamW(model.parameters())
def train(steps):
    for step in range(steps):
        x, y = torch.randint(65, (2, 8, 64))
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x).flatten(0, 1), y.flatten())
        loss.backward()
        optimizer.step()
"""
_LONG_SECONDS = 3
_RESTART = "start = time.process_time()"
_REPORT = """
peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(time.process_time() - start, 1024 * int(peak), file=sys.stderr)
"""
_COMMAND = f"""import sys, time
from layout.cli import main
import layout.cli.trace
{_RESTART}{_REPORT}
assert main(["trace", *sys.argv[1:]]) == 0
{_REPORT}"""


class Cost(NamedTuple):
    script: float
    """The CPU seconds of the script's process, from after its imports."""
    command: float
    """Those of the process that prints the replay."""
    peak: int
    """The most bytes that the two have at one time."""

    @property
    def seconds(self) -> float:
        return self.script + self.command


def statements(count: int, tensors: int = 0) -> str:
    """So many statements, beside so many more live tensors."""
    rounds = "".join(_ROUND.format(i=i % _NAMES) for i in range(count // 5))
    return f"kept = [torch.zeros(4) for _ in range({tensors})]{rounds}"


def appends(count: int, value: str = "torch.zeros(4)") -> str:
    return f"out = []\nfor i in range({count}):\n    out.append({value})"


def ratios() -> Iterator[tuple[str, str, float, float, float]]:
    """The work, its baseline, what each costs, and the highest ratio allowed."""
    yield "`trace` of 200 statements", "a plain run", *_whole_process(statements(200)), 2
    loop = _whole_process(appends(100_000, "i"))
    yield "`trace` of 100,000 appends of numbers", "a plain run", *loop, 2
    late = f"{_TRANSFORMER}train(10)\n{_RESTART}\ntrain(30)"
    times = _traced(late, "--max-steps", "40").script, _plain(late).script
    yield "a training loop past the limit on steps", "a plain run", *times, 1.1
    for work, baseline, more, fewer, target in (
        ("2,000 statements", "200", statements(2000), statements(200), 10),
        ("among 10,000 tensors", "among 1,000", statements(200, 10_000), statements(200, 1000), 10),
        ("4,000 appends of tensors", "400", appends(4000), appends(400), 15),
    ):
        yield f"`trace`, {work}", baseline, _traced(more).seconds, _traced(fewer).seconds, target
    largest = statements(2000), statements(200, 10_000), appends(4000), f"{_TRANSFORMER}train(300)"
    extra = max(_traced(source).peak - _plain(source).peak for source in largest)
    yield "the memory that `trace` adds", "its allowance", extra, 200_000_000, 1
    counted = f"{_TRANSFORMER}train(10)\n{_RESTART}\nwith layout.copies():\n    train(30)"
    times = _plain(counted).script, _plain(late).script
    yield "`copies` on a transformer's training", "a plain run", *times, 2
    long, short = (_traced(f"{_TRANSFORMER}train({n})", "--summary").peak for n in (300, 30))
    yield "the memory of `--summary`, 300 iterations", "30", long, short, 1.05


def _whole_process(body: str) -> list[float]:
    with _saved(f"import torch\n{body}") as path:
        return best_of(5, python("-m", "layout", "trace", path), python(path))


@cache
def _traced(body: str, *options: str) -> Cost:
    return _best(body, "-c", _COMMAND, *options)


@cache
def _plain(body: str) -> Cost:
    return _best(body)


def _best(body: str, *arguments: str) -> Cost:
    """The best of three short runs. A long one evens out by itself."""
    first = _cost(body, *arguments)
    others = [_cost(body, *arguments) for _ in range(2 if first.seconds < _LONG_SECONDS else 0)]
    return min([first, *others])


def _cost(body: str, *arguments: str) -> Cost:
    alone = os.environ | {"OMP_NUM_THREADS": "1"}  # Idle workers spin, which counts as CPU time.
    with _saved(f"import sys, time, torch\n{_RESTART}\n{body}\n{_REPORT}") as path:
        command = [sys.executable, "-W", "ignore", *arguments, path]
        report = subprocess.run(command, env=alone, capture_output=True, text=True, check=True)
    words = report.stderr.split()
    if not arguments:
        return Cost(float(words[0]), 0, int(words[1]))
    # The command only waits until the script has ended, and reads the steps then.
    _, waiting, script, peak, seconds, reading = words
    return Cost(float(script), float(seconds), max(int(waiting) + int(peak), int(reading)))


@contextmanager
def _saved(source: str) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        path.write_text(source, encoding="utf-8")
        yield str(path)
