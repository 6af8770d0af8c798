"""`empty`, `transpose` and two destroys, against the same on the first released commit."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
RELEASED = "1a6743e"

SCRIPT = """
import time, layout
with layout.Simulator("2.13") as sim:
    def cycle():
        tensor = sim.empty((2, 3, 4))
        tensor.transpose(0, 1).destroy()
        tensor.destroy()
    best = float("inf")
    for _ in range(10):
        start = time.process_time()
        for _ in range(200):
            cycle()
        best = min(best, time.process_time() - start)
print(best / 200, layout.__file__)
"""


def one_run(tree: Path) -> float:
    environment = {**os.environ, "PYTHONPATH": str(tree)}
    command = [sys.executable, "-c", SCRIPT]
    printed = subprocess.check_output(command, cwd=tree, env=environment, text=True)
    seconds, module = printed.strip().split(maxsplit=1)
    if not Path(module).is_relative_to(tree):
        raise RuntimeError(f"timed {module}, which is not in {tree}")
    return float(seconds)


def measure(rounds: int = 11) -> tuple[float, float]:
    """Seconds for one cycle: ours, then the released commit's, in the round of the median ratio.

    A shared machine's speed drifts, so only times that were taken back to back are compared.
    """
    archive = subprocess.check_output(["git", "archive", RELEASED, "layout", "cdefs"], cwd=ROOT)
    with TemporaryDirectory() as scratch, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        released = Path(scratch).resolve()
        tar.extractall(released, filter="data")
        (released / "cdefs").rename(released / "layout_cdefs")
        pairs = [(one_run(ROOT), one_run(released)) for _ in range(rounds)]
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[rounds // 2]
