def view_strides(sizes, strides, new_sizes):
    if 0 in sizes:
        return (1,) * len(new_sizes)
    runs = []
    for size, stride in zip(sizes, strides, strict=True):
        if size == 1:
            continue
        if runs and runs[-1][1] == size * stride:
            size *= runs.pop()[0]
        runs.append((size, stride))
    result, left, step = [], 1, 1
    for size in reversed(new_sizes):
        if left == 1 and runs:
            left, step = runs.pop()
        if left % size:
            return None
        result.insert(0, step)
        left, step = left // size, step * size
    return result
