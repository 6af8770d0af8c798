from pathlib import Path

import pytest

import layout


@pytest.mark.oracle  # It needs Jupyter, which only the dev extra has.
def test_the_tour_runs_and_shows_pages():
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=120).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    pages = [cell.outputs[-1].data["text/html"] for cell in cells if "%load_ext" not in cell.source]
    assert all('class="c10"' in page for page in pages)
    assert "y is a view of x" in pages[-1]
    assert "before the trace began" not in pages[-1]
    assert any("line 4: shape.resize(7)" in page for page in pages)


def test_every_kind_of_object_displays_until_it_is_destroyed(sim):
    n, storage = sim.symbol("n", 2), sim.storage(8)
    kinds = [n, n.to_sym_node(), n.sym_eq(2), n * 0.5, storage, storage.weak(), sim.undefined()]
    for each in (*kinds, sim.sizes_and_strides(), sim.empty((2, 2), layout="sparse_coo")):
        assert f"{each.address:#x}" in each._repr_html_()
        assert each._repr_html_() == layout.inspect(each)._repr_html_()
        each.destroy()
        assert each._repr_html_() is None


def test_a_long_trace_displays_with_a_short_static_view(sim):
    with sim.trace() as events:
        for _ in range(150):
            sim.heap.free(sim.heap.malloc(8))
    html = events._repr_html_()
    assert "sim.heap.free(sim.heap.malloc(8))" in html
    assert "and 100 more steps" in html
