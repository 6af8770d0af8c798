"""Exercise: can this tensor be viewed in another shape?

A view may not move an element. It can only choose new strides, and sometimes none will do.
`c10-layout lesson strides` shows the idea, and `pytest` grades this file.
"""


def view_strides(
    sizes: tuple[int, ...], strides: tuple[int, ...], new_sizes: tuple[int, ...]
) -> tuple[int, ...] | None:
    """The strides of `tensor.view(new_sizes)`, or None if there is no such view.

    Taken row by row, the view must reach the same places as the tensor, in the same order. Both
    shapes have the same number of elements, and there is no -1. For example:

        view_strides((2, 6), (12, 2), (3, 4)) == (8, 2)
        view_strides((3, 2), (1, 3), (6,)) is None

    A stride along which no step is ever taken may be anything. Tensors can be huge, so do not visit
    their elements. Ask instead when two neighbouring dimensions act as one.
    """
    raise NotImplementedError
