from layout.render.grid import grid_lines
from layout.render.lines import plain


def test_the_terminals_grid_turns_to_the_element_that_changed(traced):
    replay = traced("x = sim.arange(120).view(6, 20)", "x[5, 18] = -1")
    before, after = (step.tensors[0] for step in replay.steps if step.tensors)
    *_, last_row, note = plain(grid_lines(after, before, "")).splitlines()
    assert last_row.split() == [*map(str, range(108, 118)), "[-1]", "119"]
    assert note.strip() == "(from [2, 8] on: 48 of 120 elements)"
    assert "(a corner: 48 of 120 elements)" in plain(grid_lines(before, None, ""))
