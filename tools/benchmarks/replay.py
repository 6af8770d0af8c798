"""Trace a script for so many steps, and render its page."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory

import layout

SCRIPT = """
import itertools
import layout

sim = layout.Simulator()
t = sim.empty((2, 3, 4))
for i in itertools.count(1):
    view = t.transpose(0, i % 3)
    view.set_sizes_contiguous([1] * (i % 9) + [i % 24])
"""
"""It never ends, and keeps making, reshaping and freeing tensors."""


def run(steps: int) -> int:
    """The size of the page in bytes."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "endless.py")
        path.write_text(SCRIPT)
        return len(layout.replay(path, "2.13", max_steps=steps, stop=True).to_html().encode())
