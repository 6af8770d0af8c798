"""Exercise: where is an element?

A tensor's elements lie in one flat storage. Its strides say how many places to move for one step
along each dimension. `c10-layout lesson strides` shows the idea, and `pytest` grades this file.
"""


def contiguous_strides(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """The strides that torch.empty gives: row by row, with no gaps.

    For sizes (2, 3, 4), they are (12, 4, 1). Torch never gives a new tensor a stride of 0.
    """
    raise NotImplementedError


def element_offset(index: tuple[int, ...], strides: tuple[int, ...], storage_offset: int) -> int:
    """The place in the storage of the element at `index`, counted in elements.

    `storage_offset` is the place of the first element. No index is negative.
    """
    raise NotImplementedError
