"""Exercise: is this tensor contiguous?

`c10-layout lesson contiguous` shows the idea, and `pytest` grades this file.
"""


def is_contiguous(sizes: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether the elements, taken row by row, lie one after another in the storage.

    Sizes (2, 3) with strides (3, 1) do, and with strides (1, 2) they do not. Go by the places of
    the elements. What does that mean for a dimension of size 1? And for one of size 0?
    """
    raise NotImplementedError
