"""`%%c10_trace` on real torch."""

import sys

import pytest

from tests.tracing.real.replays import effects

pytestmark = [pytest.mark.oracle, pytest.mark.usefixtures("torch")]


def test_a_notebook_cell_knows_the_cells_before_it():
    shell = pytest.importorskip("IPython").InteractiveShell()
    main = sys.modules["__main__"]
    try:
        shell.run_cell("%load_ext layout\nimport torch, layout\nx = torch.zeros(2, 3)")
        shell.run_cell("sim = layout.Simulator()\ns = sim.empty((2, 3))")
        cell = "y = x.t()\nt = s.transpose(0, 1)\ndef f(a):\n    return a.t()"
        replay = shell.run_cell_magic("c10_trace", "", cell)
        assert [each for each in effects(replay) if each] == ["y view", "t view"]
        again = shell.run_cell_magic("c10_trace", "--max-steps 9", "z = f(y)")
        assert (effects(again)[-1], shell.user_ns["z"].stride()) == ("z view", (3, 1))
        assert [t.name for t in again.steps[0].redrawn] == ["x", "y"]
    finally:
        sys.modules["__main__"] = main


def test_a_notebook_cell_raises_and_awaits_as_any_cell_does(capsys):
    shell = pytest.importorskip("IPython").InteractiveShell()
    main = sys.modules["__main__"]
    try:
        shell.run_cell("%load_ext layout\nimport asyncio, torch\nx = torch.zeros(2, 3)")
        failed = shell.run_cell("%%c10_trace\ny = x.t()\ny.view(6)")
        assert isinstance(failed.error_in_exec, RuntimeError)
        assert "y is a view of x" in capsys.readouterr().out
        awaited = shell.run_cell("%%c10_trace\nz = await asyncio.sleep(0, x[1])")
        assert (awaited.success, effects(awaited.result)[-1]) == (True, "z view")
    finally:
        sys.modules["__main__"] = main
