def contiguous_strides(sizes):
    strides, step = [], 1
    for size in reversed(sizes):
        strides.insert(0, step)
        step *= max(size, 1)
    return strides


def element_offset(index, strides, storage_offset):
    return storage_offset + sum(i * stride for i, stride in zip(index, strides, strict=True))
