"""A view is a new way to read the same storage."""

import layout

sim = layout.Simulator()
t = sim.tensor([[10, 11, 12], [13, 14, 15]])  # one step
print(
    f"A tensor's {t.numel()} numbers lie in one flat run of memory, its storage. The tensor itself "
    "is a small record, a TensorImpl, that says how to read that run. Its sizes, "
    f"{tuple(t.shape)}, say how far each index goes. Its strides, {t.stride()}, say how many "
    f"places one step of that index moves: t[i, j] is at place {t.stride(0)}*i + {t.stride(1)}*j."
)

turned = t.transpose(0, 1)  # one step
print(
    f"Transposing swapped the sizes to {tuple(turned.shape)} and the strides to {turned.stride()}, "
    "in a new TensorImpl. No number moved. A tensor that reads another one's storage is a view."
)

part = t[1:, ::2]  # one step
print(
    f"A slice is a view too. It starts further in, at storage offset {part.storage_offset()}, and "
    f"skips columns by taking longer steps: strides {part.stride()}. It sees {part.tolist()}."
)

wide = t[0].expand(4, 3)  # one step
print(
    f"Expanding uses a stride of {wide.stride(0)}, so a step of the first index stays where it is. "
    f"All {wide.size(0)} rows are the same {wide.size(1)} places."
)

t[0, 2] = 99  # one step
print(
    "One write to the storage shows in every view that reaches that place. Each row of wide is now "
    f"{wide.tolist()[0]}, and turned is {turned.tolist()}."
)
del part, wide  # one step

flat = t.view(6)  # one step
print(
    f"Read row by row, t visits places 0 to {flat.numel() - 1} in order, with no gaps. Such a "
    f"tensor is called contiguous. One stride, {flat.stride(0)}, takes the same steps, so view(6) "
    "needs no copy."
)

try:
    turned.view(6)  # one step
except RuntimeError:
    print(
        "Read row by row, turned visits places "
        f"{[i * turned.stride(0) + j * turned.stride(1) for i in range(3) for j in range(2)]}, so "
        "it is not contiguous. No single stride takes those steps, and view never copies, so it "
        "has to fail."
    )

copied = turned.reshape(6)  # one step
print(
    "reshape makes a view when it can, and copies when it cannot. This copy has a storage of its "
    f"own, which holds {copied.tolist()}."
)
del t, turned, flat, copied  # one step

image = sim.arange(12).view(1, 3, 2, 2)  # one step
image = image.to(memory_format=sim.channels_last)  # one step
print(
    f"Channels-last is only another choice of strides. The sizes are still {tuple(image.shape)}, "
    f"for images, channels, rows and columns, but the strides are {image.stride()}. So the "
    f"{image.size(1)} channels of one pixel are neighbours in the storage."
)

print("Question: at which place in the storage is image[0, 2, 1, 0]?")
pixel = image[0, 2, 1, 0]  # one step
print(
    f"Answer: at {pixel.storage_offset()}, which is 2*{image.stride(1)} + 1*{image.stride(2)}. "
    "That is the storage offset of this view of one element."
)

print("Question: is image.permute(0, 2, 3, 1) contiguous?")
pixels = image.permute(0, 2, 3, 1)  # one step
print(
    f"Answer: {pixels.is_contiguous()}. With the channels as its last index, reading it row by row "
    "visits the places in order."
)
