"""A view is new metadata over the same storage."""

import layout

sim = layout.Simulator()
t = sim.tensor([[10, 11, 12], [13, 14, 15]], "int32")  # one step
print(
    f"A tensor is a TensorImpl, which points at a StorageImpl, which points at the data: here "
    f"{t.numel()} numbers in one flat run. Sizes {t.sizes()} say how far each index goes, and "
    f"strides {t.strides()} say how many elements one step of it skips."
)

turned = t.transpose(0, 1)  # one step
print(
    f"Transposing swapped the sizes to {turned.sizes()} and the strides to {turned.strides()}, "
    f"in a new TensorImpl. No element moved. The storage now has "
    f"{layout.inspect(t).storage.use_count} owners."
)

part = t[1:, ::2]  # one step
print(
    f"Slicing starts further in, at storage offset {part.storage_offset()}, and skips columns by "
    f"taking longer steps: strides {part.strides()}. It sees {part.numpy().tolist()}."
)

wide = t[0].expand(4, 3)  # one step
print(
    f"Expanding uses a stride of {wide.stride(0)}, so that index leads nowhere: "
    f"{wide.numel()} elements, and all {wide.size(0)} rows are the same {wide.size(1)} numbers."
)

t.numpy()[0, 2] = 99  # one step
print(
    f"One write to the data shows in every view. The transpose is now {turned.numpy().tolist()}, "
    f"and each expanded row is {wide.numpy()[-1].tolist()}."
)
del part, wide  # one step

flat = t.view(6)  # one step
print(f"view works on t, as one stride, {flat.stride(0)}, visits all its elements in order.")
try:
    turned.view(6)
except layout.CheckError:
    down, across = layout.inspect(turned).strides
    order = [i * down + j * across for i in range(3) for j in range(2)]
    print(
        f"On the transpose it must fail. Its elements lie at {order}, and no single stride "
        "takes those steps. reshape gets around that by copying."
    )
copied = turned.reshape(6)  # one step
print(f"The copy has a storage of its own, which holds {copied.numpy().tolist()}.")
del t, turned, flat, copied  # one step

image = sim.empty((1, 3, 2, 2), "uint8", memory_format="channels_last")  # one step
print(
    f"Channels-last is only a choice of strides too. The sizes are still N, C, H, W = "
    f"{image.sizes()}, but the strides are {image.strides()}: the {image.size(1)} channels of a "
    "pixel are neighbours."
)

print("Question: where in the storage is image[0, 2, 1, 0]?")
pixel = image[0, 2, 1, 0]  # one step
print(
    f"Answer: at 2 * {image.stride(1)} + 1 * {image.stride(2)} = {pixel.storage_offset()}, "
    "which is the storage offset of that view."
)
print("Question: is image.permute(0, 2, 3, 1) contiguous?")
pixels = image.permute(0, 2, 3, 1)  # one step
print(f"Answer: {pixels.is_contiguous()}. Its strides are {pixels.strides()}, in falling order.")
