"""A training job for the tests to look into. Each line of input calls one of its functions."""

import ctypes
import gc
import json
import mmap
import os
import select
import sys
import warnings
from collections import Counter

import numpy as np
import torch

warnings.simplefilter("ignore")
torch.manual_seed(0)
torch.set_num_threads(1)
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1))  # PR_SET_PTRACER_ANY, for gdb
with open("/proc/self/coredump_filter", "w") as file:
    file.write("0x3")  # With the ELF bit, gdb would dump the whole of libtorch's code.

model = torch.nn.Sequential(
    torch.nn.Embedding(50, 16),
    *(torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True) for _ in range(2)),
    torch.nn.Linear(16, 50),
)
optimizer = torch.optim.AdamW(model.parameters())
losses, kept = [], []


def forward():
    tokens = torch.randint(50, (4, 9))
    return torch.nn.functional.cross_entropy(model(tokens).transpose(1, 2), tokens)


def step():
    optimizer.zero_grad()
    loss = forward()
    loss.backward()
    optimizer.step()
    return loss


def nbytes(tensors):
    return sum(each.numel() * each.element_size() for each in tensors)


def graph():
    nodes, waiting = set(), [loss.grad_fn for loss in losses]
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [following for following, _ in node.next_functions]
    return Counter(type(node).__name__ for node in nodes)


def report():
    gc.collect()
    parameters = list(model.parameters())
    state = [value for each in optimizer.state.values() for value in each.values()]
    return {
        "parameter": [each._cdata for each in parameters],
        "gradient": [each.grad._cdata for each in parameters],
        "graph": [each._cdata for each in losses],
        "model_bytes": nbytes(parameters),
        "python_bytes": nbytes([*state, *losses]),
        "graph_nodes": graph(),
    }


def reset():
    losses.clear()
    kept.clear()
    step()
    return report()


def keep_losses(count, after_backward):
    losses.extend(step() if after_backward else forward() for _ in range(count))
    return report()


def keep_only_a_deep_graph(depth):
    value = torch.ones((), requires_grad=True)
    for _ in range(depth):
        value = -value
    kept.append(value.grad_fn)


def keep_weights_and_transposes():
    for size in range(16):
        junk = torch.empty(size)  # Freed in between, so that the order in the heap varies.
        with torch.inference_mode(size % 2 == 1):
            weight = torch.empty(37, 41)
            del junk
            kept.extend([weight, weight.t()])


def keep_frozen():
    class Mixed(type("Mixin", (torch.Tensor,), {}), torch.nn.Parameter):
        """Parameter is not its first base."""

    class ParameterLike(torch.Tensor):
        pass

    frozen = [*torch.nn.Linear(37, 41).requires_grad_(False).parameters()]
    frozen.append(torch.Tensor._make_subclass(Mixed, torch.ones(5)))
    others = [torch.ones(7).as_subclass(ParameterLike), frozen[0].detach()]
    kept.extend([*frozen, *others])
    assert [isinstance(each, torch.nn.Parameter) for each in kept] == [True] * 3 + [False] * 2
    return [each._cdata for each in frozen], nbytes(frozen)


def keep_other_memory(size):
    kept.append(b"x" * size)


def keep_borrowed(folder):
    kept.append(torch.from_numpy(np.zeros((64, 2**14), np.float32)[0]))
    whole = torch.from_file(f"{folder}/weights", True, 2**20).storage()
    whole = whole._untyped_storage if hasattr(whole, "_untyped_storage") else whole.untyped()
    kept.append(torch.empty(0).set_(whole[:1024]))  # As torch.load(mmap=True) does.
    kept.append(torch.ones(5, 7))
    kept[-1].storage().resize_(0)
    return [each._cdata for each in kept]


def keep_a_tensor_in_a_mapped_file(folder):
    """As an allocator that maps a file would place it, with no Python object to say otherwise."""
    leaf = torch.ones(3, 29, requires_grad=True)
    leaf.sum().backward()
    with open(f"{folder}/heap", "w+b") as file:
        file.truncate(2**22)
        pages = mmap.mmap(file.fileno(), 0)
    kept.extend([leaf, pages])
    return leaf._cdata, ctypes.addressof(ctypes.c_char.from_buffer(pages))


def copy(destination, source, size):
    ctypes.memmove(destination, source, size)


def keep_untouched(size):
    """The allocator's own data is skipped in any case, so this is foreign."""
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    kept.append(torch.frombuffer(pages, dtype=torch.uint8))
    return kept[-1]._cdata


def keep_a_stray_vptr():
    """A node's vptr, then what looks like its counts, then other pointers."""
    import layout

    result = torch.ones(1, requires_grad=True).sinh()
    (meta,) = (each for each in layout.inspect(result).regions if each.kind == "AutogradMeta")
    vptr = ctypes.c_uint64.from_address(meta.struct["grad_fn_"].read(meta.data)).value
    kept.append(np.array([vptr, 1 << 32 | 1, *[id(None)] * 14], np.uint64))


def scan_itself(rounds):
    import layout

    tensors = [torch.ones(3, 31, requires_grad=True) * 2 for _ in range(500)]
    counts = []
    for _ in range(rounds):
        found = layout.scan(pid=os.getpid())
        # A chunk that holds its own destination repeats as it is copied, and can fill with strays.
        is_bounded = found.rejected < 2 * 2**21 // 16
        counts.append([len(found.tensors), found.graph_nodes, is_bounded])
        kept.extend([layout.table(tensors), *(layout.inspect(each[1:]) for each in tensors[:50])])
        hidden = [each.address for each in found.tensors if not each.has_python_object]
        kept.extend(layout.read(each, pid=os.getpid()) for each in hidden[:2])
    return counts


def train_until_told():
    print("null", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        step()
    sys.stdin.readline()


for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(globals()[name](*arguments)), flush=True)
