def is_contiguous(sizes, strides):
    if 0 in sizes:
        return True
    expected = 1
    for size, stride in reversed(list(zip(sizes, strides, strict=True))):
        if size != 1 and stride != expected:
            return False
        expected *= size
    return True
