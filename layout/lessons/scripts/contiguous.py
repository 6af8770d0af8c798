"""What contiguous means, and where the answer is a surprise."""

import layout

sim = layout.Simulator()
x = sim.tensor([[10, 11, 12], [13, 14, 15]])  # one step
print(
    "A tensor is contiguous if reading it row by row visits neighbouring places of its storage, in "
    "order. Then its last stride is 1, and each other stride is the next size times the next "
    f"stride: here {x.stride()}, for sizes {tuple(x.shape)}."
)

row = x[1]  # one step
print(
    f"Where it starts does not matter. This row starts at place {row.storage_offset()}, and "
    f"is_contiguous() is {row.is_contiguous()}."
)

turned = x.t()  # one step
print(
    f"The transpose has strides {turned.stride()}, so it jumps back and forth, and is_contiguous() "
    f"is {turned.is_contiguous()}. Still, it uses every place exactly once. torch calls that "
    "non-overlapping and dense."
)
print(
    f"torch does not look at the strides, {turned.stride()}, each time that you ask. It works the "
    "answers out whenever the shape changes, and keeps each in one bit, a flag. Here "
    "is_contiguous_ is off, and is_non_overlapping_and_dense_ is on."
)

packed = turned.contiguous()  # one step
print(
    f"contiguous() copies the elements into reading order, with strides {packed.stride()}. On a "
    "tensor that is contiguous already it copies nothing, and returns that same tensor."
)

twin = turned.clone()  # one step
print(
    f"clone() always copies, but it keeps the strides of a dense tensor: {twin.stride()}. So a "
    "fresh copy need not be contiguous."
)
del packed, twin  # one step
del row, turned  # one step

column = x[:1].t()  # one step
print(
    f"Now the surprises. This column has sizes {tuple(column.shape)} and strides "
    f"{column.stride()}, yet is_contiguous() is {column.is_contiguous()}. The index of a dimension "
    "of size 1 is always 0, so its stride is never used, and torch ignores it. Code that tests for "
    "a last stride of 1 is wrong."
)

print("Question: x[:, :1] has a dimension of size 1 too. Is it contiguous?")
first = x[:, :1]  # one step
print(
    f"Answer: {first.is_contiguous()}. Only that dimension is excused. The other one has stride "
    f"{first.stride(0)}, which leaves a gap."
)
del x, column, first  # one step

image = sim.arange(8).view(1, 2, 2, 2)  # one step
image = image.contiguous(memory_format=sim.channels_last)  # one step
print(
    "Images have a second order, channels-last, where the channel changes fastest: strides "
    f"{image.stride()}. It has a flag of its own. Here is_contiguous() is {image.is_contiguous()}, "
    "but with memory_format=channels_last it is "
    f"{image.is_contiguous(memory_format=sim.channels_last)}."
)
del image  # one step

grey = sim.arange(4).view(1, 1, 2, 2)  # one step
print(
    f"With {grey.size(1)} channel, the two orders are the same. So this image is contiguous, "
    f"{grey.is_contiguous()}, and channels-last contiguous too, "
    f"{grey.is_contiguous(memory_format=sim.channels_last)}. The flags cannot tell which was meant."
)

print("Question: what does contiguous(memory_format=channels_last) do to its strides?")
same = grey.contiguous(memory_format=sim.channels_last)  # one step
print(f"Answer: nothing. The flag is on, so it returns the same tensor, with {same.stride()}.")

print("Question: and to(memory_format=channels_last)?")
moved = grey.to(memory_format=sim.channels_last)  # one step
print(
    f"Answer: it copies, and gives strides {moved.stride()}. The numbers lie in the same order as "
    "before. Only the unused stride differs, and operators read it as a hint of which order to "
    "give their results."
)
