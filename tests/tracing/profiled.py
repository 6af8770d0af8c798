"""The copies of a call, by torch's own profiler and by `layout.copies`."""

import math
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice

import layout

GATHERING = {
    *("cat", "concat", "concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"),
    *("index", "index_select", "gather", "take", "masked_select", "flip", "roll"),
    *("repeat", "repeat_interleave", "tile", "pad", "constant_pad_nd"),
}
"""Each is one copy, of as many bytes as it allocates for its result."""
COPIERS = {"contiguous", "reshape", "reshape_as", "flatten", "ravel", "to", "_to_copy", "type_as"}
COPIERS |= {"resolve_conj", "resolve_neg"}


def by_the_profiler(torch, work):
    """For each outermost operator or backward node, its runs of `copy_` and their bytes.

    Left out, as the manual says: writing a number, and giving a computed result its first value.
    """
    with torch.autograd.profiler.profile(
        record_shapes=True, profile_memory=True, use_kineto=True
    ) as profile:
        kept = work()
    del kept
    found = []
    for name, call in _outermost(profile.kineto_results.experimental_event_tree()):
        events = list(_within(call, ()))
        memory = [event.typed[1] for event, _ in events if event.name == "[memory]"]
        freed = {each.allocation_id for each in memory if each.alloc_size < 0}
        results = {each.allocation_id for each in memory} - freed
        if (operator := call.name.removeprefix("aten::")) in GATHERING:
            found += [(name, 1, e.alloc_size) for e in memory if e.allocation_id in results]
        elif operator == "index_put_":
            values = call.typed[1].inputs[2]
            found += [(name, 1, _nbytes(values))] if _nbytes(values) else []
        for event, path in () if operator in {*GATHERING, "index_put_"} else events:
            if event.name == "aten::copy_" and path.count("copy_") == 1:
                target, source = event.typed[1].inputs[:2]
                is_asked_for = path[0] in {*COPIERS, "clone", "copy_"}
                is_spread = 0 in source.strides and "clone" not in path
                is_start = (target.allocation_id in results or is_spread) and COPIERS.isdisjoint(
                    path
                )
                is_copy = is_asked_for or not (is_start or math.prod(source.sizes) == 1)
                if is_copy and _nbytes(target):
                    found.append((name, 1, _nbytes(target)))
    return _totals(found)


def by_layout(work):
    with layout.copies() as found:
        work()
    return _totals((copy.operator, copy.count, copy.nbytes) for copy in found)


def _nbytes(tensor):
    return math.prod(tensor.sizes) * tensor.dtype.itemsize


def _outermost(events, node=""):
    for event in events:
        if event.name.startswith("aten::"):
            yield node or event.name.removeprefix("aten::"), event
        else:
            is_node = event.name.startswith("autograd::engine::evaluate_function")
            yield from _outermost(
                event.children, event.name.split()[-1].split("::")[-1] if is_node else node
            )


def _within(event, path):
    path = (*path, event.name.removeprefix("aten::"))
    yield event, path
    for child in event.children:
        yield from _within(child, path)


def _totals(rows):
    counts, sizes = Counter(), Counter()
    for operator, count, nbytes in rows:
        counts[operator] += count
        sizes[operator] += nbytes
    return {operator: (counts[operator], sizes[operator]) for operator in counts}


def sample_calls(torch, operator):
    """Up to three of torch's samples of an operator, with every input reversed and with gaps."""
    from torch.utils._pytree import tree_leaves, tree_map_only

    def strided(tensor):
        if tensor.layout != torch.strided or not tensor.dim():
            return tensor
        room = torch.empty((*tensor.shape[::-1], 2), dtype=tensor.dtype)
        return room[..., 0].permute(*range(tensor.dim())[::-1]).copy_(tensor)

    if "jiterator" in operator.name or torch.float32 not in operator.supported_dtypes("cpu"):
        return
    torch.manual_seed(0)
    samples = islice(operator.sample_inputs("cpu", torch.float32), 40)
    samples = [s for s in samples if not torch.is_tensor(s.input) or s.input.numel() > 1]
    for sample in samples[:: max(len(samples) // 3, 1)][:3]:
        given = (sample.input, *sample.args), sample.kwargs
        args, kwargs = tree_map_only(torch.Tensor, strided, given)
        call = partial(operator.op, *args, **kwargs)
        with suppress(RuntimeError):  # Some refuse such a layout.
            results = tree_leaves(call())
            if all(getattr(each, "layout", torch.strided) == torch.strided for each in results):
                yield call
